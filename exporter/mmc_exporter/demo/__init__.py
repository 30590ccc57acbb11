"""A simulated hospital."""

MODELS = MAIN_MODEL, HEAD_CT_MODEL, IMAGE_MODEL = "chest-xray", "head-ct", "effusion-dicom"
