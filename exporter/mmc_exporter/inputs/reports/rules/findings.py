"""How reports word each finding that is present or absent. `phrases.spell_out` explains the notation."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Wording:
    """One way to word a finding.

    A phrase always names the finding. A sign, such as "fracture", names it at one of its `places` and not `elsewhere`.
    A sign with no place at all counts unless it `needs_place` and the sentence has none of its `hints`. Nothing
    counts that ends within a phrase to `ignore`.
    """

    finding: str
    phrases: str = ""
    signs: str = ""
    places: str = ""
    elsewhere: str = ""
    needs_place: bool = False
    hints: str = ""
    is_appearance: bool = False  # a plain "or" offers another word for it, and is no hedge
    is_indirect: bool = False  # a hedge on the finding itself outweighs it
    ignore: str = ""


_LIMBS = "arm|arms|leg|legs|extremity|extremities|ankle|knee|hip|shoulder|elbow|wrist|joint|glenohumeral"
_SOFT_TISSUE = "soft tissue|tissues; subcutaneous; chest|abdominal|body wall"
_BRAIN = "brain|cerebral|intracranial|cerebellar|vasogenic|cytotoxic"
_HEART_SIZE = "heart|heart_size|cardiac_size|cardiac_silhouette|heart_silhouette|cardiac_shadow|cardiothoracic_ratio"
_VEINS = "sinus|sinuses|vein|veins|venous|jugular"

WORDINGS = (
    Wording(
        finding="atelectasis",
        is_appearance=True,
        phrases="atelectasis|atelectases|atelectatic|atelectasia|microatelectasis",
        signs="collapse|collapsed",
        places="lung|lungs|lobe|lobes|lobar|lingula|lingular|segmental|subsegmental|basal|zone|rul|rml|rll|lul|lll",
        elsewhere="vertebra|vertebral|body|endplate|stomach|bowel|trachea|tracheal",
        needs_place=True,
    ),
    Wording(
        finding="cardiomegaly",
        phrases=f"""cardiomegaly; big|prominent heart; large|dilated|borderline|increased|increase_in {_HEART_SIZE};
            {_HEART_SIZE} [is|has|remains|appears] [mildly|slightly|moderately|markedly|very] large|increased|dilated;
            {_HEART_SIZE}|silhouette [is|remains|appears] borderline; {_HEART_SIZE} is above [the] normal|upper;
            increased|increase_in size of [the] heart|cardiac""",
        signs="enlarged|enlargement",
        places="heart|cardiac|cardiopericardial|cardiomediastinal; cardiothoracic ratio; left ventricle",
        elsewhere="""aorta|aortic|hilum|hila|hilar|mediastinum|mediastinal|artery|arteries|arterial|vessels|vascular;
            vasculature|thyroid|node|nodes|nodule|mass|atrium|atrial|liver|spleen|effusion|pneumothorax|hernia;
            cardiac fat""",
        needs_place=True,
        ignore="heart rate|border|failure; borderline normal",
    ),
    Wording(
        finding="edema",
        signs="edema|edematous",
        places="pulmonary|lung|lungs|interstitial|alveolar|perihilar",
        elsewhere=f"{_SOFT_TISSUE}; {_LIMBS}; {_BRAIN}; marrow|laryngeal|bowel|scalp|prevertebral|cord|breast|skin",
    ),
    Wording(
        finding="lung_opacity",
        is_appearance=True,
        phrases="""consolidation|consolidations|consolidative|consolidated|infiltrate|infiltrates|infiltration;
            airspace|air_space|alveolar disease|diseases|process|change|changes|density|densities|shadowing|filling;
            ground glass; groundglass; patchy shadowing; whiteout; white out""",
        signs="opacity|opacities|opacification|opacifications|opacified|haziness|infiltrative",
        places="lung|lungs|lobe|pulmonary|airspace",
        elsewhere="sinus|sinuses|mastoid|mastoids|contrast|artery|arteries|arterial|bolus|marrow",
        ignore="fatty|marrow infiltration",
    ),
    Wording(
        finding="pleural_effusion",
        phrases="hydrothorax|hydropneumothorax|hemothorax|hemopneumothorax; pleural collection|collections",
        signs="effusion|effusions",
        places="pleural|pleura|parapneumonic|subpulmonic",
        elsewhere=f"pericardial|pericardium|mastoid|subdural|suprapatellar; {_LIMBS}",
    ),
    Wording(
        finding="pleural_effusion",
        signs="fluid",
        places="pleural|fissure|fissures|fissural|subpulmonic",
        elsewhere="pericardial|stomach|esophagus|bowel|hernia|subcutaneous|sylvian|interhemispheric",
        needs_place=True,
        ignore="fluid level|levels|overload",
    ),
    Wording(
        finding="pleural_other",
        phrases="fibrothorax; pleural rind|peel; apical|biapical [pleural] cap|caps|capping",
        signs="thickening|thickened",
        places="pleura|pleural|pleuroparenchymal|fissure|fissures|fissural|apical|biapical",
        elsewhere="""bronchial|peribronchial|peribronchovascular|interstitial|septal|wall|paratracheal|mucosal|skin;
            pericardial|cortical; soft tissue""",
        needs_place=True,
    ),
    Wording(
        finding="pneumonia",
        phrases="pneumonia|pneumonias|bronchopneumonia|pneumonic|pna|pneumonitis",
        ignore="radiation|hypersensitivity|interstitial pneumonitis; prior|previous pneumonia",
    ),
    Wording(
        finding="pneumothorax",
        phrases="""pneumothorax|pneumothoraces|pneumothoraxes|pneumothoraxs|ptx; pleural air|gas;
            hydropneumothorax|hemopneumothorax|hydropneumothoraces|pneumohemothorax;
            air|gas [is] [seen|noted|present] in|within the [left|right] pleural""",
    ),
    Wording(
        finding="support_devices",
        phrases="""catheter|catheters|cath|tube|tubes|tubing|picc|piccs|port|portacath|mediport|drain|drains|cannula;
            pacemaker|pacer|defibrillator|icd|aicd|stent|stents|stimulator|neurostimulator|generator|device|devices;
            ett|ngt|ogt|cvc|cvl|lvad|iabp|impella|tracheostomy|dobhoff|dobbhoff|hickman|permcath; swan ganz;
            central|venous|jugular|ij|subclavian|arterial|dialysis|support|umbilical line|lines; loop recorder;
            sided line|lines; line|lines is|are unchanged|stable|in_place; sheath|introducer|intubated|portacatheter;
            pacemakers|ppm|defibrillators|stimulators|ports|cannulas|cannulae|stenting|stentgraft|endograft|tavr|tavi;
            pacing|epicardial wire|wires|lead|leads|system; balloon pump; support apparatus; annuloplasty|mitraclip;
            vp|ventriculoperitoneal|ventricular|tips|portosystemic shunt; gastric|lap band; leads|electrode|electrodes;
            atrial|ventricular|pacemaker|ekg|ecg|monitor lead; replaced aortic|mitral valve;
            valve|valvular prosthesis|prostheses|replacement|replacements; ivc|cava|caval filter;
            prosthetic|mechanical|artificial|bioprosthetic [aortic|mitral|pulmonic|tricuspid|heart] valve|valves""",
        signs="tip|tips|line|lines|terminates|terminating",
        places="svc|cavoatrial|caval|carina|stomach|brachiocephalic; vena cava; right atrium|ventricle",
        needs_place=True,
        ignore="""icd 9|10|code; leads to; nasal cannula; oxygen tubing; nerve sheath;
            kerley|kerley_b|suture|staple|pleural|fracture|septal line|lines [is|are] [unchanged|stable];
            tube|catheter|drain|line|picc tract|track|site|removal;
            tube|drain placement|insertion is recommended|advised|suggested;
            consider|recommend [a] [chest] tube|drain placement|insertion""",
    ),
    Wording(
        finding="intracranial_hemorrhage",
        phrases="""ich|sah|sdh|edh|ivh|iph; hemorrhagic contusion|contusions|transformation|conversion;
            acute|hyperdense [left|right|bilateral] subdural|extradural;
            acute|hyperdense [crescentic] epidural|extra_axial|extraaxial [hyperdense] collection|collections""",
        signs="""hemorrhage|hemorrhages|hemorrhagic|hematoma|hematomas|hematomata|bleed|bleeds|bleeding|blood""",
        places=f"""{_BRAIN}; subdural|epidural|extradural|subarachnoid|intraparenchymal|parenchymal|intracerebral|lobe;
            intraventricular|ventricle|ventricles|thalamic|thalamus|pontine|pons|brainstem|cerebellum|sulci|sulcal;
            falx|parafalcine|tentorium|tentorial|cistern|cisterns|extraaxial|intraaxial; extra|intra axial; ganglia;
            sagittal|transverse|sigmoid sinus""",
        elsewhere=f"""{_SOFT_TISSUE}; {_LIMBS}; scalp|subgaleal|galeal|extracranial|forehead|facial|face|cheek|eyelid;
            periorbital|orbital|orbit|preseptal|retrobulbar|intraorbital|supraorbital|vitreous|globe|retinal|nasal;
            sinus|sinuses|mastoid|neck|prevertebral|paraspinal|spinal|intramuscular|intramural|superficial|bone;
            pulmonary|alveolar|lung|mediastinal|retroperitoneal|pelvic|adrenal|renal|splenic|gastrointestinal|gi""",
        ignore="""blood vessel|vessels|flow|pressure|pool|supply|volume|brain|thinner|thinners; non hemorrhagic;
            subdural hygroma|hygromas|empyema|effusion; prior|previous hemorrhage;
            spinal|cervical|thoracic|lumbar epidural|subdural hematoma|hemorrhage""",
    ),
    Wording(
        finding="pulmonary_embolism",
        phrases="pe|pes|pte; pulmonary thromboembolic disease",
        signs="embolism|embolisms|embolus|emboli|thromboembolism|thromboemboli|thromboembolus",
        places="pulmonary|saddle|segmental|subsegmental|lobar",
        elsewhere=f"{_BRAIN}; septic|fat|air|cement|mca|renal|splenic|mesenteric",
        ignore="septic|fat|air|cement pulmonary emboli|embolism|embolus; pe|embolism|embolus protocol|study|exam",
    ),
    Wording(
        finding="pulmonary_embolism",
        signs="filling defect|defects; thrombus|thrombi|clot|clots",
        places="pulmonary artery|arteries|arterial|trunk; segmental|subsegmental|lobar|interlobar|saddle; lobe artery",
        is_indirect=True,
        elsewhere="vein|veins|venous|atrium|atrial|appendage|ventricle|ventricular|aorta|aortic|svc|ivc|bronchus|bronchi",
        needs_place=True,
    ),
    Wording(
        finding="large_vessel_occlusion",
        phrases="lvo|elvo",
        signs="occlusion|occlusions|occluded|occlusive|cutoff|thrombus|thrombosis|thrombosed|clot; cut off",
        places="""large|major vessel|vessels|artery|arterial|branch; mca|ica|aca|pca|m1|m2|a1|p1|v4|basilar|vertebral;
            middle|anterior|posterior cerebral; internal|terminal carotid; carotid terminus|t; intracranial; willis""",
        elsewhere=f"""{_VEINS}|m3|m4|a3|p3|subclavian|pulmonary|coronary|eca|pica|v1|v2; external carotid;
            small vessel""",
        needs_place=True,
        ignore="non|near|nearly|sub occlusive|occlusion|occluded [thrombus|clot]; nonocclusive thrombus|clot",
    ),
    Wording(
        finding="large_vessel_occlusion",
        signs="""no|absent|absence_of|lack_of|loss_of [contrast] flow|opacification; not opacify|opacified|fill;
            nonopacification|nonvisualization|nonvisualisation; non opacification|visualization|visualisation""",
        places="mca|ica|m1|m2|basilar; middle cerebral; internal carotid",  # others are often missing from birth
        is_indirect=True,
        elsewhere=f"{_VEINS}|aneurysm|sac|a1|p1|vertebral|communicating; mca|ica|basilar aneurysm",
        needs_place=True,
        ignore="flow limiting|limitation|restricting|significant|related|gap",
    ),
    Wording(
        finding="cervical_spine_fracture",
        phrases="jefferson|hangman|hangmans|hangman_s|clay_shoveler_s fracture",
        signs="fracture|fractures|fractured|fx",
        places="cervical|cspine|c1|c2|c3|c4|c5|c6|c7|dens|odontoid|atlas; c spine|1|2|3|4|5|6|7; of the axis",
        elsewhere="""rib|ribs|clavicle|clavicular|scapula|scapular|sternum|sternal|manubrium|skull|calvarial|calvarium;
            mandible|mandibular|maxillary|facial|nasal|orbital|temporal|occipital|hyoid|thyroid|humerus|humeral|femur;
            thoracic|lumbar|sacral|t1|t2|t3|t4|t5|t6|t7|t8|t9|t10|t11|t12|l1|l2|l3|l4|l5|screw|rod|hardware|wire;
            cervical rib""",
        needs_place=True,
        hints="""lamina|laminae|laminar|pedicle|pedicles|facet|facets|uncinate|teardrop; lateral mass|masses;
            spinous|transverse|articular process|processes; anterior|posterior arch""",
    ),
)
