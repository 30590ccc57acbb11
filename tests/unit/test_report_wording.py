"""Sentences that we wrote, each with the label that the built-in labeller must give it."""

import re
from functools import cache
from pathlib import Path

import pytest

from mmc_exporter.config import ReportsConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.reports.labeller import labeller_for

# A line is the label and the report. "?" is an empty label, and "¶" is a line break.
WORDINGS = {
    "pneumothorax": r"""
        0 Pneumothorax: None.
        0 Pneumothorax: no
        0 Pneumothorax:¶- None
        1 Pneumothorax:¶¶Small, on the right.
        0 HISTORY:¶FINDINGS¶No pneumothorax.
        1 HISTORY:¶IMPRESSION¶Pneumothorax.¶FINDINGS: As above.
        1 Left pneumothorax. ADDENDUM: FINDINGS: No effusion.
        0 Pneumothorax - absent
        0 Pneumothorax? No.
        0 Pneumothorax: Not identified.
        0 Pneumothorax:¶None
        0 Pneumothorax: No evidence of pneumothorax.
        1 Pneumothorax: Small, right apical.
        1 Effusion: no¶Pneumothorax: yes
        1 Effusion: none Pneumothorax: present
        1 Effusion: No Pneumothorax: Yes
        0 The previously seen pneumothorax has resolved.
        0 Interval resolution of the left pneumothorax.
        0 Resolved right pneumothorax.
        0 Right pneumothorax, now resolved.
        0 The pneumothorax seen on the prior study is no longer visible.
        0 Previously seen small right apical pneumothorax, is no longer seen.
        0 The left lung has re-expanded with no residual pneumothorax.
        1 The pneumothorax has nearly resolved.
        1 The pneumothorax has not resolved.
        1 Near-complete resolution of the left pneumothorax.
        1 Resolving pneumothorax.
        1 The effusion has resolved, and the pneumothorax persists.
        1 Resolved effusion with persistent pneumothorax.
        1 New right pneumothorax, not seen on the prior study.
        1 Right pneumothorax which was not present previously.
        1 No change in the small right pneumothorax.
        1 No significant interval change in size of left pneumothorax.
        1 No increase in the pneumothorax.
        1 The pneumothorax is not significantly changed.
        1 Right pneumothorax without tension.
        0 No interval development of pneumothorax.
        0 No significant pneumothorax.
        1 No effusion, but there is a small pneumothorax.
        1 No effusion; small pneumothorax.
        1 No effusion, small left pneumothorax.
        1 No effusion is seen and a pneumothorax is present.
        1 No right pneumothorax. Small left pneumothorax.
        1 No acute abnormality other than a tiny pneumothorax.
        1 Chest tube removed, small pneumothorax remains.
        1 Removal of the chest tube with a small residual pneumothorax.
        0 No pneumothorax following chest tube removal.
        0 No consolidation, large effusion, or pneumothorax is seen.
        0 Neither effusion nor pneumothorax.
        0 Effusion and pneumothorax are not seen.
        0 Pneumothorax is ruled out.
        0 Negative for pneumothorax.
        0 I don't see a pneumothorax.
        0 There is a skin fold mimicking a pneumothorax.
        0 There is no focal consolidation, effusion, or¶pneumothorax.
        0 The heart is normal in size and there is no evidence of any sizeable¶pneumothorax.
        0 No evidence of:¶- effusion¶- pneumothorax
        1 No effusion¶Pneumothorax on the left
        1 no effusion¶pneumothorax on the left
        1 NO FOCAL CONSOLIDATION OR PLEURAL EFFUSION¶RIGHT PNEUMOTHORAX
        1 No focal consolidation or pleural effusion on either side¶Right pneumothorax.
        1 IMPRESSION: 1. No effusion 2. Pneumothorax
        1 IMPRESSION: 1) No effusion 2) Pneumothorax
        1 - no effusion¶- pneumothorax
        1 No effusion\.br\Pneumothorax on the left
        1 <p>No effusion</p><p>Left <b>pneumothorax</b>&nbsp;&lt; 2 cm</p>
        0 <table><tr><td>Pneumothorax</td><td>No</td></tr><tr><td>Effusion</td><td>Small</td></tr></table>
        1 {\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 No effusion\par Left pneumothorax.\par}
        1 There is a 2.5 cm hydropneumothorax.
        ? A tiny apical pneumothorax cannot be excluded.
        ? Cannot rule out a small pneumothorax.
        ? A small pneumothorax is not entirely excluded.
        ? Possible small pneumothorax.
        ? ?pneumothorax on the left
        ? Apical lucency may represent a pneumothorax.
        ? Findings are suspicious for pneumothorax.
        ? Skin fold vs. pneumothorax.
        ? This is either a skin fold or a pneumothorax.
        ? A small pneumothorax may be present.
        ? There may be a small pneumothorax.
        ? Pneumothorax is suspected.
        ? No effusion, possible pneumothorax.
        0 No pleural line to suggest pneumothorax.
        0 No findings suspicious for pneumothorax.
        0 No pneumothorax. If there is concern for pneumothorax, CT is more sensitive.
        0 INDICATION: rule out pneumothorax. FINDINGS: Clear lungs.
        0 indication: pneumothorax findings: clear lungs
        0 Clinical history: Fall. Known pneumothorax.¶Impression: Normal chest.
        0 HISTORY¶Left pneumothorax¶FINDINGS¶The lungs are clear
        0 REASON FOR EXAM: pneumothorax¶¶The lungs are clear.
        0 COMPARISON: CT showing a pneumothorax. IMPRESSION: Normal.
        0 FINDINGS: Normal chest. HISTORY: pneumothorax.
        0 History of pneumothorax. The lungs are clear.
        0 Evaluate for pneumothorax. The lungs are clear.
        1 HISTORY: Cough.¶COMPARISON: None.¶Large right pneumothorax.¶IMPRESSION: As above.
        1 Indication: pain. There is a large right pneumothorax.
        1 COMPARISON: None FINDINGS: Pneumothorax.
        1 Large pneumothorax. Critical findings: phoned to the ward.
        1 Right pneumothorax. I discussed the findings: the team is aware.
        0 IMPRESSION: Left pneumothorax. ADDENDUM: That line is a skin fold. No pneumothorax.
        0 IMPRESSION: Left pneumothorax.¶*** ADDENDUM ***¶The reported pneumothorax is a skin fold.
        0 ADDENDUM: No pneumothorax.¶ORIGINAL REPORT¶Left pneumothorax.
        0 ADDENDUM: No pneumothorax.¶FINDINGS: Left pneumothorax.
        1 IMPRESSION: Left pneumothorax. ADDENDUM: Discussed with Dr. Lee.
        1 IMPRESSION: Left pneumothorax. ADDENDUM: No other pneumothorax.
        1 IMPRESSION: No pneumothorax. Addendum by Dr. Lee, 3 May: there is a small pneumothorax.
        1 No pneumothorax. ADDENDUM 1: Possible pneumothorax. ADDENDUM 2: CT confirms the pneumothorax.
        ? IMPRESSION: No pneumothorax. ADDENDUM: A pneumothorax cannot be excluded.
        0 There is no evidence of right or left pneumothorax.
        0 No consolidation, pleural effusion and pneumothorax.
        0 No evidence of consolidation, left pleural effusion, or a pneumothorax.
        0 Pneumothorax is absent.
        0 Pneumothorax (none)
        0 No post biopsy pneumothorax.
        0 No complications, including pneumothorax.
        0 There has been complete resolution of the previously noted small left apical pneumothorax.
        0 The previously described small left apical pneumothorax has completely resolved.
        0 Previous pneumothorax is not appreciated on the current study.
        0 Pneumothorax has since resolved.
        0 The small left pneumothorax and the effusion have resolved.
        0 No radiographic evidence to support pneumothorax.
        0 No new consolidation or pneumothorax.
        0 Nothing to suggest pneumothorax.
        0 Pneumothorax excluded.
        0 No significant change or pneumothorax.
        0 No increase in effusion or evidence of pneumothorax.
        0 Clinical details: ?pneumothorax¶Report: The lungs are clear.
        0 Reason for study: pneumothorax¶Chest PA: The lungs are clear.
        0 Clinical History / Reason: pneumothorax¶Impression: Clear.
        0 HISTORY/INDICATION: pneumothorax. IMPRESSION: Clear.
        0 Diagnosis: pneumothorax. FINDINGS: Clear.
        0 INDICATION pneumothorax FINDINGS Lungs are clear
        0 INDICATION - pneumothorax¶FINDINGS - Lungs are clear
        0 HISTORY: Trauma. Pneumothorax on outside CT. Chest pain.¶¶The lungs are clear.
        0 HISTORY:¶Pneumothorax.¶¶COMPARISON:¶None.¶¶FINDINGS:¶Normal.
        1 FINDINGS: Comparison: 1/2/2020. Small pneumothorax. IMPRESSION: Stable.
        1 FINDINGS: Compared to the prior exam: larger pneumothorax.
        1 COMPARISON: None.¶Small pneumothorax.¶¶IMPRESSION: As above.
        1 COMPARISON: None.¶Small pneumothorax.¶¶The heart is normal.
        1 There is no longer an effusion, but the pneumothorax is unchanged.
        1 No tension component to the right pneumothorax.
        1 No evidence of tension, the pneumothorax is small.
        1 No mediastinal shift despite the large pneumothorax.
        1 Right pneumothorax is smaller but not resolved.
        1 Right pneumothorax - no effusion.
        1 Right pneumothorax, effusion not seen.
        1 Recurrence of the previously resolved pneumothorax.
        1 Left pneumothorax, possibly under tension.
        1 Left pneumothorax may be slightly larger.
        1 Moderate pneumothorax, tension cannot be excluded.
        1 Patient with history of COPD now has a large pneumothorax.
        1 Evaluation of the apex shows a small pneumothorax.
        1 Without contrast, a small pneumothorax is seen.
        1 Recommend chest tube for the large right pneumothorax.
        1 Old rib fractures and small pneumothorax.
        1 No effusion~Small pneumothorax
        1 The lung is not fully expanded due to a pneumothorax.
        1 Left pneumothorax has resolved, right pneumothorax is new.
        1 No effusion, pneumothorax is present.
        1 No effusion and the pneumothorax is smaller.
        1 Pneumothorax on the left where the tube was removed.
        1 Small pneumothorax post chest tube removal.
        1 Chest tube removed small pneumothorax remains.
        1 Since May the pneumothorax has grown.
        1 No effusion, small pneumothorax, no edema or consolidation.
        1 Small pneumothorax, negative for effusion.
        ? Pneumothorax can't be ruled out.
        ? Could not exclude pneumothorax.
        ? Question small pneumothorax.
        ? Pneumothorax?
        ? Findings raise concern for pneumothorax.
        ? Pneumothorax is possible.
        ? Pneumothorax: possible
        ? Pneumothorax: cannot be excluded
        ? No effusion, cannot exclude pneumothorax.
        ? No consolidation and pneumothorax cannot be excluded.
        ? Lucency may or may not be a pneumothorax.
        ? Not possible to exclude a pneumothorax.
        ? Pneumothorax, if present, is tiny.
        ? Skin fold or pneumothorax at the right apex.
        ? Small pneumothorax or effusion cannot be excluded.
        0 IMPRESSION: Pneumothorax.¶¶Addendum¶On review there is no pneumothorax.
        0 IMPRESSION: Pneumothorax.¶ADDENDUM (05/03/2024 10:15): No pneumothorax.
        0 IMPRESSION: Pneumothorax ADDENDUM There is no pneumothorax
        0 IMPRESSION: Pneumothorax.¶--- Addendum #1 ---¶IMPRESSION: No pneumothorax.
        0 IMPRESSION: Pneumothorax.¶REPORT ADDENDUM¶No pneumothorax.
        0 IMPRESSION: Pneumothorax. ADDENDUM: The previously reported pneumothorax is not present.
        0 IMPRESSION: Pneumothorax. CORRECTION: No pneumothorax.
        1 IMPRESSION: No pneumothorax. ADDENDUM: The impression should read: Small left pneumothorax.
        1 Air is seen within the right pleural space.
        0 No pleural air collection.
        0 No visible pneumothorax.
        0 There is no pneumothorax identified status post line placement.
        0 The pneumothorax is not seen either.
        0 Accession #C1234. No pneumothorax.
    """,
    "effusion": """
        1 Small bilateral pleural effusions.
        1 Pleural and pericardial effusions.
        1 No pneumothorax, and the effusion is larger.
        1 Left effusion with possible pneumonia.
        1 Moderate effusion, pneumonia cannot be excluded.
        1 Small effusion, pneumothorax has resolved.
        1 Cardiomegaly without edema and with small effusions.
        0 Small pericardial effusion.
        0 Pericardial effusion, no pleural effusion.
        0 The lungs are clear of consolidation or effusion.
        0 PLEURA: No effusion.
        0 Pleural effusion: There is none.
        ? Blunting could be due to a small effusion.
        0 No focal consolidation, pneumothorax, large pleural effusion.
        0 No pneumothorax or large effusion seen.
        1 No pneumothorax, large left effusion.
        1 Small amount of fluid in the right pleural space.
        1 Fluid is seen within the minor fissure.
        1 Fluid tracks along the major fissure.
        1 Loculated right pleural collection.
        1 Left hemothorax.
        1 Bilateral effusions, right greater than left.
        0 No pleural fluid collection.
        0 No pleural air or fluid.
        0 Fluid level in the stomach. Clear lungs.
        0 No large effusions are visualized.
        0 Pericardial fluid with clear pleural spaces.
        0 The pleural spaces are clear, fluid in the stomach.
        0 No pneumothorax or fluid in the pleural spaces.
        0 Subcutaneous fluid overlies the pleural drain.
    """,
    "cardiomegaly": """
        1 The heart is mildly enlarged.
        1 Stable enlargement of the cardiac silhouette.
        1 Heart: Enlarged.
        1 No effusion, the heart is enlarged.
        1 The heart and the pulmonary arteries are enlarged.
        0 The heart is not enlarged.
        0 Heart size is normal, with enlarged hila.
        0 The heart is normal and the thymus is enlarged.
        0 Heart size is at the upper limit of normal.
        1 The heart size is mildly enlarged.
        1 Heart size is borderline enlarged.
        1 Heart size is at the upper limits of normal to mildly enlarged.
        1 The cardiac silhouette is large.
        1 The heart is slightly large.
        1 The heart is again noted to be enlarged.
        1 The heart size is moderate to severely enlarged.
        1 Heart size has increased.
        1 Mildly increased size of the cardiac silhouette.
        1 The heart is above the upper limit of normal in size.
        1 Enlarged left ventricle.
        1 Multichamber cardiac enlargement.
        1 The heart is dilated.
        1 Borderline cardiac size.
        1 The heart size is stable and mildly enlarged.
        1 Heart size unchanged, enlarged.
        1 The heart remains borderline in size.
        0 The heart is not significantly enlarged.
        0 Heart size is normal, enlarged tortuous aorta.
        0 Heart size within normal limits, enlarged right paratracheal stripe.
        0 Stable heart size and increased lung markings.
        0 Heart size stable, large hiatal hernia.
        0 Behind the heart, there is a large hiatal hernia.
        0 Enlarged lateral ventricles.
        0 Enlargement of the left lateral ventricle.
        0 Enlarged cardiac fat pad.
        0 Prominent cardiac fat pad.
        1 Lungs are clear without effusion, heart is enlarged.
        1 Lungs clear without edema and heart mildly enlarged.
        1 Cardiomegaly without failure.
        1 No acute findings, stable cardiomegaly.
        1 Cardiomegaly may be exaggerated by technique.
        0 Increased heart rate. The lungs are clear.
    """,
    "oedema": """
        1 Mild pulmonary oedema.
        0 Soft tissue edema of the chest wall.
        0 Vascular congestion without overt edema.
        1 Mild interstitial edema.
        1 Congestion and edema.
        0 No typical findings of pulmonary edema.
        0 Pulmonary vasculature is normal without congestion or edema.
    """,
    "atelectasis": """
        1 Collapse of the left lower lobe.
        1 Bibasilar atelectasis versus scarring.
        0 Collapse of a lower thoracic vertebra.
        ? Atelectasis versus pneumonia.
        1 Bibasilar discoid atelectasis.
        1 Left base scarring/atelectasis.
        1 Right middle lobe is partially collapsed.
        1 Collapse-consolidation in the right lower zone.
        1 No consolidation, minimal left basilar atelectasis.
        1 Bibasilar opacities, favored to represent atelectasis.
        1 Left basilar opacity, atelectasis more likely than pneumonia.
    """,
    "lung_opacity": """
        1 Right basal opacity may represent pneumonia.
        1 Patchy air-space disease.
        0 No focal infiltrate.
        0 Lungs are clear airspace disease.
        0 The lungs are clear, without evidence of focal infiltrate or effusion.
        0 Lungs are clear bilaterally with no focal infiltrate.
        0 No focal consolidation, pneumothorax, large pleural effusion.
        1 Left basilar airspace densities.
        1 There is haziness in the right lung apex.
        1 Increased opacity in the right lower lobe, not seen previously.
        1 Right lower lobe opacity is not well seen on the lateral view.
        1 There is a nodular opacity in the left base, not seen on the lateral view.
        1 Left basilar opacity is less conspicuous.
        1 Lungs are clear except for a left basilar opacity.
        1 No pneumothorax, with persistent airspace disease.
        1 Improved but not completely cleared right lower lobe infiltrate.
        1 Bibasilar infiltrative changes.
        0 No acute infiltrative process.
        1 Complete whiteout of the left hemithorax.
        1 Right basal airspace shadowing.
        0 No airspace disease, effusion or noncalcified nodule.
        0 The lungs do not demonstrate focal consolidation.
        0 Lungs show no focal air space disease.
        0 The opacity seen previously is no longer identified.
        0 The opacity has disappeared.
        1 Opacity suspicious for pneumonia.
        1 Right base opacity possibly atelectasis.
        1 Right basilar opacity, question atelectasis.
        1 Low volumes without effusion, bibasilar opacities.
        1 Compared with the old film, opacity is greater.
        1 Old granulomatous disease and right basilar opacity.
        1 CT is recommended for further evaluation of right upper lobe opacity.
        1 Recommend follow-up of right upper lobe opacity.
        1 Right basal opacity, infection not excluded.
        1 Right lower lobe opacity is likely not significant.
    """,
    "pleural_other": """
        1 Biapical pleural thickening.
        0 Peribronchial thickening without pleural effusion.
        1 Thickening of the minor fissure.
        1 The right apical pleura is thickened.
        1 Mild pleural-based thickening.
        1 Right pleural rind.
        1 Pleural scarring and thickening.
    """,
    "pneumonia": """
        1 Consolidation without effusion, consistent with pneumonia.
        0 No consolidation to suggest pneumonia.
        ? Opacity concerning for pneumonia.
        ? The opacity could represent atelectasis, edema, or pneumonia.
        ? Correlate clinically for pneumonia.
        ? Left basilar opacity, atelectasis more likely than pneumonia.
        ? Atelectasis is favored over pneumonia.
        ? Atelectasis, less likely pneumonia.
        ? Opacity may represent scarring, alternatively pneumonia.
        ? Opacity is indistinguishable from pneumonia.
        ? Pneumonia could have this appearance.
        ? Pneumonia is also a concern.
        0 No radiographic features of pneumonia.
        0 Follow-up to exclude postobstructive pneumonia. Lungs are clear.
        0 Scarring from prior pneumonia.
        0 Scarring related to previous pneumonia.
        1 Multifocal pneumonia.
    """,
    "support_devices": """
        1 The endotracheal tube ends 4 cm above the carina.
        1 No pneumothorax after placement of a right PICC.
        1 The chest tube has been removed. The pacemaker is unchanged.
        1 The tube should be removed.
        1 Lines and tubes: Right IJ line in the SVC.
        1 Feeding tube whose tip is not seen.
        0 The endotracheal and nasogastric tubes have been removed.
        0 Interval removal of the right chest tube.
        0 Lines and tubes: None. Lungs: Clear.
        0 LINES/TUBES/DEVICES: None.¶LUNGS: Clear.
        0 Support devices:¶Lungs: Clear.
        0 Kerley B lines in both lungs.
        1 Right IJ sheath.
        1 Left PICC tip in the SVC.
        1 Tunneled dialysis catheter.
        1 Right chest line in the SVC.
        1 Right-sided line is unchanged in position.
        1 Ventricular shunt projects over the right chest.
        1 TIPS shunt in the right upper quadrant.
        1 Status post TAVR.
        1 Mitral annuloplasty ring.
        1 Aortic endograft.
        1 Aortic stentgraft.
        1 Biventricular pacing system.
        1 Pacemakers.
        1 Spinal cord stimulators.
        1 Gastric band in place.
        1 Lines are unchanged.
        1 Replaced aortic valve.
        1 Patient remains intubated.
        1 Catheter tip is not visualized.
        1 No kink in the catheter.
        0 No tubes or lines. Clear lungs.
        0 The chest tube is no longer present.
        0 Right PICC has been pulled. Clear lungs.
        0 Large effusion. Consider chest tube placement.
        0 Large effusion. Drain insertion is advised.
        1 The tube is low, and repositioning is advised.
        1 Recommend retracting the endotracheal tube 2 cm.
        1 The NG tube should be advanced.
        1 Repositioning of the tube is recommended.
        0 Status post chest tube removal. Clear lungs.
        0 Post removal of the drain the lungs are clear.
        1 The tube has been withdrawn slightly.
        0 Kerley B lines are unchanged in both lungs.
    """,
    "ich": """
        1 Acute left subdural haematoma.
        1 Small extradural haemorrhage.
        1 Traumatic SAH.
        0 Normal brain. Electronically signed by Dr Lee. Software also read this study for haemorrhage.
        1 Dictated by: Dr Lee¶Left subdural haematoma.
        1 Normal brain. Signed by: Dr Lee. ADDENDUM: Small subdural haematoma.
        1 Brain shows a hematoma and the rest normal
        1 Blood in the occipital horns of the lateral ventricles.
        1 Right basal ganglia hemorrhage with intraventricular extension.
        1 Haemorrhagic contusions in both frontal lobes.
        1 Scalp hematoma with underlying subarachnoid hemorrhage.
        1 Scalp swelling and acute hemorrhage in the left thalamus.
        1 No new hemorrhage. Stable subdural hematoma.
        1 No midline shift from the subdural hematoma.
        1 No skull fracture, small epidural hematoma.
        1 Infarct with hemorrhagic transformation.
        1 Acute subdural collection over the left convexity.
        0 No acute intracranial hemorrhage, mass effect or midline shift.
        0 No intra- or extra-axial haemorrhage.
        0 No acute infarct, intracranial haemorrhage or extra-axial collection.
        0 Large left frontal scalp hematoma. No intracranial hemorrhage.
        0 Right parietal scalp laceration and hematoma.
        0 Subgaleal haematoma without intracranial injury.
        0 Hematoma in the soft tissues of the forehead.
        0 Small hematoma overlying the left frontal bone. Normal brain.
        0 SCALP: Small hematoma. BRAIN: Normal.
        0 Infarct without hemorrhagic transformation.
        0 Non-haemorrhagic infarct.
        0 Encephalomalacia from an old hemorrhage.
        0 Blood in the maxillary sinus. Normal brain.
        0 Hemorrhage: None.
        0 HISTORY: Subdural hematoma. IMPRESSION: Normal head CT.
        ? Hyperdense focus, calcification versus hemorrhage.
        ? Trace subarachnoid hemorrhage cannot be excluded.
        0 No subdural, epidural, or subarachnoid hemorrhage.
        0 No acute intracranial haemorrhage, extra-axial collection, mass or acute infarct.
        0 Small right frontal scalp contusion/hematoma without underlying fracture or hemorrhage.
        0 Left periorbital haematoma. Normal brain.
        0 No evidence of hyperdense blood products.
        0 Hematoma of the left parietal scalp, no intracranial bleed.
        0 Noncontrast CT is insensitive for small hemorrhage. No acute findings.
        0 No mass effect, midline shift or large hemorrhage.
        0 No mass within the posterior fossa or hemorrhage.
        1 Acute on chronic subdural hematoma.
        1 Large right MCA infarct with petechial hemorrhage.
        1 Subarachnoid blood in the sylvian fissure.
        1 Subdural and subgaleal hematomas.
        1 Scalp hematoma and subdural hematoma.
        1 Hemorrhage along the superior sagittal sinus.
        1 Temporal bone fracture with adjacent hemorrhage in the temporal lobe.
        1 Small acute right subdural.
        1 No significant change in the SDH.
        1 INTRACRANIAL HEMORRHAGE: Present.
        1 Hemorrhage: Subdural, left.
        1 No hydrocephalus from intraventricular hemorrhage.
        0 Soft tissue swelling with a small hematoma.
        0 No infarct, new mass, acute hemorrhage.
        1 No herniation secondary to subdural hematoma.
        0 The hyperdensity is not due to hemorrhage.
        0 The brain is free from haemorrhage.
        0 Scalp laceration with associated hematoma.
        1 Scalp swelling with underlying acute hemorrhage in the left temporal lobe.
        1 Temporal bone fracture with a large hematoma causing midline shift.
        0 Scalp: swelling. Small haematoma.
        0 SOFT TISSUES: Left frontal swelling. Small hematoma.¶BRAIN: Normal.
        1 SCALP: Normal.¶IMPRESSION: Acute hemorrhage.
        1 SOFT TISSUES: Normal.¶BRAIN: Edema. Small hematoma.
        0 Left frontal cephalohematoma. Normal brain.
        0 No hyperdense extra-axial collection.
        1 Hyperdense subdural collection.
        0 Hypodense extra-axial collection.
        0 Chronic microhemorrhages are better seen on MRI. No acute finding.
        0 Hyperdense left MCA sign. No bleed.
        1 Hemorrhagic metastasis in the right frontal lobe.
        0 No acute hemorrhage or mass effect is identified, and the ventricles are normal.
        0 Gliosis at the site of the earlier hematoma.
        0 Unremarkable CT; specifically, no signs of bleeding.
        0 Haemorrhage is not a feature.
        1 Hemorrhage: Yes. Mass effect: No.
        1 Soft tissues: Unremarkable.¶Large hemorrhage with midline shift.
        1 Brain swelling with a small hematoma.
        1 Scalp: Swelling.¶¶Large hemorrhage with midline shift.
        1 Soft tissues: Normal. Findings are those of a subdural hematoma.
    """,
    "pe": """
        1 Acute pulmonary emboli in both lower lobes.
        1 Saddle embolus.
        0 TECHNIQUE: Axial CT. The bolus was timed for pulmonary embolism. IMPRESSION: Normal.
        1 Positive for PE, without right heart strain.
        1 Filling defects in the right lower lobe segmental arteries.
        1 Thrombus in the left main pulmonary artery.
        1 No central embolism, but there are subsegmental emboli.
        0 No pulmonary embolism to the segmental level.
        0 No central, lobar, or segmental pulmonary embolus.
        0 No filling defect within the pulmonary arteries to suggest embolism.
        0 No filling defects in the main, right or left pulmonary arteries, or their branches, to suggest PE.
        0 Pulmonary embolism: Negative.
        0 CT PULMONARY EMBOLISM PROTOCOL¶Normal study.
        0 CTA CHEST FOR PE¶IMPRESSION: Normal study.
        0 The study is adequate for the evaluation of pulmonary embolism. The lungs are clear.
        0 Thrombus in the left atrial appendage. Clear lungs.
        0 Septic emboli in both lungs.
        ? Nondiagnostic for pulmonary embolism.
        ? Subsegmental emboli cannot be excluded.
        0 No PE.
        0 No filling defects are seen in the pulmonary arteries.
        0 The pulmonary arteries are well opacified without filling defect.
        0 Negative CTPA for pulmonary embolism.
        0 No large central pulmonary embolism.
        0 No evidence of filling defect in the main, right, left, lobar and segmental arteries to indicate embolism.
        0 The contrast bolus is adequate for diagnosis of pulmonary embolism. No embolus.
        0 Diagnostic quality for PE: good. No PE.
        1 Bilateral PEs with right heart strain.
        1 Pulmonary arteries: Filling defect in the right lower lobe.
        1 Nonocclusive thrombus in the right interlobar artery.
        1 Filling defect in the right lower lobe artery.
        ? Filling defect in a subsegmental artery, artifact versus embolus.
        0 No pulmonary embolus is identified, however the subsegmental vessels are poorly seen.
        ? Suboptimal study, inadequate for the exclusion of pulmonary embolism.
        ? Nondiagnostic CTPA for PE.
        0 Limited evaluation for subsegmental emboli. No central embolus.
        0 There are no intraluminal filling defects to indicate acute pulmonary embolus.
        1 Study is positive for pulmonary embolism.
        0 This examination is negative for pulmonary embolism.
        0 No CT features of pulmonary thromboembolism.
        0 PE not demonstrated.
        1 Extensive bilateral PTE.
        0 No evidence within the limits of the study of pulmonary embolism.
    """,
    "lvo": """
        1 Occlusion of the left M1 segment.
        1 The right middle cerebral artery is occluded.
        1 Left ICA terminus occlusion.
        1 Abrupt cut-off of the basilar artery.
        1 Large-vessel occlusion is present.
        0 No large vessel occlusion, stenosis or aneurysm.
        0 No LVO.
        0 The MCA is patent without occlusion.
        0 Severe stenosis of the left M1.
        0 Occlusion of the left transverse sinus. Patent arteries.
        0 Distal M4 branch occlusion. The arteries are otherwise patent.
        ? Possible right M2 occlusion.
        0 No hemodynamically significant stenosis or occlusion in the ICAs.
        0 Patent circle of Willis.
        1 Occluded left ICA.
        1 Thrombus in the proximal left M1 segment with no distal flow.
        1 No flow in the left M1, consistent with occlusion.
        1 Left MCA M1 occlusion.
        1 Basilar tip thrombosis.
        1 The right vertebral artery is occluded.
        1 Occlusion of the proximal right internal carotid artery.
        1 No flow is seen in the basilar artery.
        1 Absent opacification of the right M1 segment.
        1 Nonvisualization of the left MCA.
        0 No large vessel occlusion or significant stenosis in the head or neck.
        0 No proximal arterial occlusion.
        0 The left M1 occlusion has recanalized.
        0 No flow limiting stenosis in the ICA.
        0 No flow-limiting stenosis of the vertebral arteries.
        1 Partial recanalization of the left M1 occlusion.
        0 No flow in the hypoplastic A1 segment. Patent arteries.
        0 No flow within the coiled MCA aneurysm. Patent arteries.
    """,
    "cspine_fracture": """
        1 Fracture of C2.
        1 Type II odontoid fracture.
        1 Nondisplaced fracture through the left lamina and pedicle of C6.
        1 C5-C6 fracture-dislocation.
        1 The C7 spinous process is fractured.
        1 Hangman's fracture.
        1 Fractures of the first rib and C7 transverse process.
        1 Acute cervical spine fracture.
        1 C1: There is a fracture of the anterior arch.
        1 CT CERVICAL SPINE¶FINDINGS: Acute fracture of the left lateral mass.
        0 No acute fracture or subluxation of the cervical spine.
        0 Fracture of the left first rib.
        0 Fracture of a rib and C5 spondylosis.
        0 No cervical spine fracture. Left rib fractures.
        0 Degenerative change at C5-6 and a rib fracture.
        0 Normal cervical spine with a T1 compression fracture.
        0 CT CERVICAL SPINE¶FINDINGS: Acute fracture of the left clavicle.
        0 Old healed fracture of C7. Normal alignment.
        ? Lucency through C2 may represent a fracture.
        0 Fracture of T1. The cervical spine is intact.
        0 Fracture of the skull base, the C1 ring is intact.
        0 Right mandibular fracture at the level of C2.
        0 Cervical spondylosis and fracture of the left 2nd rib.
        1 Fracture at the base of the dens.
        1 Acute, nondisplaced fracture involving the right C6 superior articular facet.
        1 There is a fracture, nondisplaced, of the C4 lamina.
        1 At C5, there is an acute fracture.
        1 Fracture of the second cervical vertebra.
        1 Odontoid peg fracture.
        1 C-spine fx.
        1 Acute on chronic fracture of C2.
        0 No fracture from C1 through C7.
        0 No acute bony injury of the cervical spine.
        1 Acute fracture of the C5 vertebral body without retropulsion.
        0 MRI is recommended if there is concern for ligamentous injury or occult C2 fracture. Normal CT.
        1 #C2 with displacement.
    """,
    "density": """
        0 The breasts are almost entirely fatty.
        1 There are scattered areas of fibroglandular density. BI-RADS 4.
        1 Scattered fibroglandular densities.
        2 The breasts are heterogeneously dense, which may obscure small masses. BI-RADS 1: Negative.
        3 The breast tissue is extremely dense.
        0 Breast density: A
        1 Breast composition category b.
        2 Density: BI-RADS C. Assessment: BI-RADS 2.
        2 Breast density: 3
        2 COMPARISON: 2019. The breasts are heterogeneously dense. FINDINGS: No mass.
        3 ACR type 4 breasts. No mass.
        3 ACR D. No mass.
        2 BI-RADS density category C, BI-RADS category 1.
        2 The breasts are heterogeneously dense, previously extremely dense.
        1 Scattered fibroglandular tissue. Women with extremely dense breasts may be offered ultrasound.
        3 The left breast is heterogeneously dense and the right is extremely dense.
        2 COMPARISON: 2019.¶BREAST COMPOSITION: Heterogeneously dense.¶FINDINGS: No mass.
        1 Breast density C. ADDENDUM: Breast density B.
        ? BI-RADS 2: Benign.
        ? ACR BI-RADS category 4a.
        ? There is a density 3 cm from the nipple.
        ? The density is a benign cyst.
        ? HISTORY: Extremely dense breasts. FINDINGS: No mass.
        0 Fatty breast parenchyma.
        0 Breast composition: a. The breasts are almost entirely fatty.
        1 Scattered areas of density.
        1 Breast Density: Category B - scattered
        1 BREAST DENSITY: (b)
        1 Breast density is BI-RADS B.
        2 The breast parenchyma is heterogenously dense.
        2 Heterogeneously dense breasts (ACR C). BI-RADS 0.
        2 Density C.
        2 Bilateral screening mammogram density C. No masses
        2 BI-RADS breast density: 3. BI-RADS assessment: 1
        2 The breast density is category C.
        3 ACR density 4
        3 Density grade IV
        0 Tissue density: Almost entirely fatty. BI-RADS 2.
        0 Breast density category A with no mass.
        ? BI-RADS 4 A suspicious mass.
        ? BI-RADS: a negative study
        2 The breast tissue is heterogeneously dense (51-75% glandular).
        1 Breast composition: BI-RADS type 2.
        2 Parenchymal pattern: c.
        1 There are scattered fibroglandular elements.
        0 The breasts are comprised of fatty tissue.
        0 The breasts are almost entirely fatty. Heterogeneously or extremely dense tissue may obscure masses.
        3 Extremely dense breast tissue may obscure small masses.
    """,
    "bone_age": """
        126 Bone age is 10 years 6 months.
        126 Bone age: 10y6m
        126 Skeletal age of 10.5 years.
        126 The bone age is between 10 and 11 years.
        126 Bone age 10-11 years.
        126 Estimated bone age: 126 months.
        126 Bone age is ten years and six months.
        132 Chronological age: 9 years 2 months. Bone age: 11 years. Standard deviation: 10 months.
        132 Chronological age: 9 years 2 months¶Bone age: 11 years¶Standard deviation: 10 months
        132 The chronologic age is 9 years and the bone age is 11 years, 2 standard deviations above the mean.
        132 Bone age is 11 years (SD 10 months) at a chronological age of 9 years.
        132 According to the standards of Greulich and Pyle, the bone age is 11 years.
        132 The bone age, for a chronological age of 9 years, is 11 years.
        132 The hand most closely resembles the male standard of 11 years.
        132 Bone age is 11 years. The standard deviation for bone age is 10 months.
        132 Bone age is 11 years. The mean bone age for a boy of this age is 113 months.
        132 Bone age is 11 years. The previous bone age was 9 years.
        132 Bone age is 11 years. Bone age is advanced by 2 years.
        132 Bone age in this 9-year-old is 11 years.
        132 BONE AGE STUDY¶Age: 9 years¶Bone age: 11 yrs. 0 mos.
        ? Bone age is 2 years behind the chronological age.
        ? Chronological age is 9 years. Bone age is normal.
        ? Normal hand.
        150 Bone age: 12 years, 6 months
        150 Bone age = 12.5 y
        150 Bone age is 12 1/2 years.
        150 Bone age is 12 years 6 months +/- 10 months.
        150 Bone age (Greulich and Pyle): 12 years 6 months
        150 The patient's chronological age is 11 years. The patient's bone age is 12 years 6 months.
        150 Delayed bone age of 12 years 6 months.
        150 Bone age is advanced, at 12 years 6 months.
        150 Bone age is within normal limits at 12 years 6 months.
        150 Skeletal maturation corresponds to 12 years 6 months.
        150 With a standard deviation of 10 months, the bone age is 12 years 6 months.
        150 Bone age: 12 years 6 months Chronological age: 11 years
        150 Chronological age: 11 years Standard deviation: 10 months Bone age: 12 years 6 months
        150 The bone age is between 12 years and 13 years.
        150 Compared with the prior study, the bone age is now 12 years 6 months.
        150 A 12 years 6 months bone age.
        150 Greulich and Pyle: 12 years 6 months
        150 BA: 12 years 6 months, CA: 11 years
        150 Bone age is 12 years 6 months. Bone age is consistent with the chronological age of 12 years.
        150 Bone age:¶12 years 6 months
        150 Bone age is 12,5 years
        150 Bone age (months): 150
        9 Bone age is 9 months.
        126 Bone age is 10 years and 6 months, with a standard deviation of 9 months.
        126 Bone age: 10 yr 6 mo
        120 The bone age is that of a 10-year-old girl.
        126 Bone age (TW3 RUS): 10.5 years
        126 BoneXpert bone age: 10.5 y (GP), SDS -1.2
        126 Bone age is 10 6/12 years.
    """,
}
OUTPUTS = {
    "density": Output(finding="density", kind="class", values=("A", "B", "C", "D"), ordered=True),
    "bone_age": Output(finding="bone_age", kind="number", unit="months"),
}
CASES = [
    (finding, line.split(maxsplit=1)[1].replace("¶", "\n"), None if line.split()[0] == "?" else int(line.split()[0]))
    for finding, lines in WORDINGS.items()
    for line in lines.strip().splitlines()
]


@cache
def labeller():
    return labeller_for(ReportsConfig(), [OUTPUTS.get(name) or Output(finding=name) for name in WORDINGS])


@pytest.mark.parametrize("finding", WORDINGS)
def test_each_wording_gets_its_label(finding):
    expected = {text: label for name, text, label in CASES if name == finding}
    labels = dict(zip(expected, labeller().label(list(expected)), strict=True))
    assert {text: labels[text].get(finding) for text in expected} == expected


def test_each_dictated_report_gets_its_labels():
    wrong = []
    for case in re.split(r"(?m)^== ", Path(__file__).with_name("dictated_reports.txt").read_text())[1:]:
        header, text = case.split("\n", 1)
        labels = labeller().label([text])[0]
        for finding, label in (pair.split("=") for pair in header.split()):
            if labels.get(finding) != (None if label == "?" else int(label)):
                wrong.append((finding, text))
    assert wrong == []


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "N/A",
        "NULL",
        "Report pending.",
        "See scanned document.",
        "XR CHEST 2 VIEWS",
        "CT lungs. Dictation to follow.",
        "No report available.",
        "Exam cancelled by the patient.",
        "IMPRESSION: Please see the outside report of the heart and lungs.",
        "Nondiagnostic study.",
        "INDICATION: pneumothorax",
        "INDICATION: Cough. FINDINGS: IMPRESSION:",
        "Sin evidencia de neumotórax. Silueta cardiaca normal.",
        "No hay derrame pleural. No edema.",
        "FINDINGS: No se observa neumotorax.",
        "Pas de pneumothorax.",
        "Épanchement pleural gauche. Pneumothorax minime.",
        "Kein Pneumothorax.",
        "Ausgedehnter Pneumothorax apikal.",
        "Pneumonia no lobo inferior direito.",
        "Non versamento pleurico. Edema polmonare.",
        "Geen pneumothorax. Het hart is normaal.",
        "Ingen pneumothorax.",
        "Akciğerlerde pnömotoraks izlenmedi.",
        "Пневмоторакса нет.",
        "未见气胸。",
    ],
)
def test_a_text_that_is_no_english_report_gives_no_label(text):
    assert labeller().label([text]) == [{}]


@pytest.mark.parametrize(
    "text",
    [
        "Normal chest.",
        "Normal.",
        "NAD",
        "Negative.",
        "No acute process.",
        "Lungs clear",
        "Hiatal hernia.",
        "No PTX",
        "No active tuberculosis.",
        "Stable chest. See the CT report.",
        "No significant findings.",
        "Stable Ménière shunt site without complication. The lungs are clear.",
    ],
)
def test_terse_english_is_a_report(text):
    assert labeller().label([text])[0]["pneumothorax"] == 0
