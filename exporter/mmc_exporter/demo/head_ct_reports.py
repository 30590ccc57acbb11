"""Made-up radiology reports of head CTs, in the styles of several radiologists."""

import textwrap
from random import Random

_INDICATIONS = (
    "Fall from standing, on apixaban. Rule out intracranial hemorrhage.",
    "Sudden severe headache, query subarachnoid haemorrhage.",
    "Left-sided weakness since this morning.",
    "Road traffic collision, GCS 14.",
    "Confusion. History of subdural hematoma.",
    "First seizure.",
)
_BLEEDS = (
    "Acute {side} subdural hematoma, up to {size} mm thick.",
    "There is a {size} mm intraparenchymal haemorrhage in the {side} {lobe} lobe, with surrounding oedema.",
    "Subarachnoid hemorrhage is seen in the {side} {lobe} sulci.",
    "A {side} {lobe} epidural hematoma measures {size} mm.",
    "No significant change in the known {side} subdural haematoma.",
    "Small volume of intraventricular hemorrhage in the {side} occipital horn.",
)
_NO_BLEED = (
    "No acute intracranial hemorrhage.",
    "There is no mass effect, extra-axial collection, or intracranial haemorrhage.",
    "Intracranial hemorrhage: None.",
    "No evidence of intracranial haemorrhage or territorial infarct.",
    "Negative for subdural or subarachnoid hemorrhage.",
    "The previously seen {side} subdural hematoma has resolved.",
    "No acute intracranial abnormality.",
)
_HEDGES = (
    "A trace of {side} {lobe} subarachnoid hemorrhage cannot be excluded.",
    "Possible thin {side} subdural haematoma, or artefact.",
)
_OTHER_FINDINGS = (
    "The basal cisterns are patent.",
    "Grey-white differentiation is preserved.",
    "Patchy low attenuation in the white matter is in keeping with small vessel disease.",
    "No skull fracture.",
    "There is a {side} {lobe} scalp hematoma.",
    "The paranasal sinuses and mastoid air cells are clear.",
    "Old lacunar infarct in the {side} basal ganglia.",
)
_LAYOUTS = (
    "INDICATION: {indication}\nTECHNIQUE: CT of the head without contrast.\nFINDINGS: {others}\nIMPRESSION: {verdict}",
    "Clinical history: {indication}\n\nFindings:\n{verdict} {others}",
    "CT HEAD WITHOUT CONTRAST\nHISTORY: {indication}\nFINDINGS: {verdict} {others}\nIMPRESSION:\n1. {verdict}",
    "{others} {verdict}",
)
_HEDGED_SHARE, _WRAPPED_SHARE = 0.02, 0.4


def write_report(random: Random, *, has_bleed: bool) -> str:
    verdicts = _HEDGES if random.random() < _HEDGED_SHARE else _BLEEDS if has_bleed else _NO_BLEED
    text = random.choice(_LAYOUTS).format(
        indication=random.choice(_INDICATIONS),
        others=" ".join(random.sample(_OTHER_FINDINGS, 3)),
        verdict=random.choice(verdicts),
    )
    text = text.format(
        side=random.choice(("left", "right")),
        lobe=random.choice(("frontal", "parietal", "temporal")),
        size=random.randint(3, 24),
    )
    if random.random() < _WRAPPED_SHARE:
        return "\n".join(textwrap.fill(line, 70) for line in text.splitlines())
    return text
