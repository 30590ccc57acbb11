"""The findings that the built-in labeller knows, and the names that models give them."""

from mmc_exporter.domain.columns import name_key

_OTHER_NAMES = {
    "atelectasis": "pulmonary_atelectasis atx",
    "cardiomegaly": "enlarged_heart cardiac_enlargement heart_enlargement",
    "edema": "pulmonary_edema lung_edema",
    "lung_opacity": "opacity pulmonary_opacity airspace_opacity airspace_disease lung_opacification",
    "pleural_effusion": "effusion pleural_fluid",
    "pleural_other": "pleural_thickening",
    "pneumonia": "pna",
    "pneumothorax": "ptx",
    "support_devices": "support_device devices device medical_devices lines_and_tubes tubes_and_lines lines_tubes",
    "intracranial_hemorrhage": "ich hemorrhage any_ich ich_any acute_ich brain_hemorrhage intracranial_bleed "
    "brain_bleed head_bleed bleed acute_intracranial_hemorrhage",
    "pulmonary_embolism": "pe embolism pulmonary_embolus pulmonary_emboli pulmonary_thromboembolism acute_pe "
    "incidental_pe ipe",
    "large_vessel_occlusion": "lvo elvo vessel_occlusion large_artery_occlusion",
    "cervical_spine_fracture": "cspine_fracture cervical_fracture cspine_fx cervical_spine_fx cspine csfx",
    "breast_density": "density birads_density breast_composition mammographic_density density_category acr_density",
    "bone_age": "skeletal_age bone_age_months bone_age_years",
}
KNOWN_FINDINGS = tuple(_OTHER_NAMES)
_BY_KEY = {name_key(name): finding for finding, names in _OTHER_NAMES.items() for name in (finding, *names.split())}


def american(text: str) -> str:
    """Lower-case text with British medical spellings made American: `oedema` becomes `edema`."""
    return text.replace("aem", "em").replace("oedem", "edem").replace("oesoph", "esoph").replace("paed", "ped")


def known_finding(name: str) -> str | None:
    """The known finding that a name stands for, such as `pleural_effusion` for `Effusions`."""
    key = name_key(american(name.lower()))
    return _BY_KEY.get(key) or _BY_KEY.get(key.removesuffix("s"))
