"""Whether a text is a radiologist's report in English, and not a placeholder or another language."""

from collections.abc import Set

from mmc_exporter.inputs.reports.rules.findings import WORDINGS
from mmc_exporter.inputs.reports.rules.phrases import Phrases, spell_out, word_set

# Words that give a result, which a title such as "XR chest, 2 views" lacks.
_RESULTS = word_set(
    """normal normally unremarkable clear negative acute stable unchanged intact patent abnormality abnormalities
    abnormal disease change changes wnl nad healthy benign enlarged mild moderate severe small large chronic
    degenerative improved improving worse worsening evidence significant active"""
)
_ANATOMY_AND_DISEASE = word_set(
    """lung lungs heart cardiac pulmonary lobe bones bony osseous rib ribs aorta aortic mediastinum diaphragm breast
    breasts artery arteries ventricles tissue tissues fracture fractures nodule nodules mass masses lesion lesions
    emphysema copd scarring fibrosis granuloma granulomas granulomatous hyperinflation hyperinflated hyperexpanded
    scoliosis spondylosis hernia infarct infarction atrophy aneurysm stenosis calcification calcifications calcified
    cancer malignancy metastases tumor tumour cyst infection congestion failure effusion effusions opacity opacities
    atelectasis cardiomegaly consolidation hemorrhage hematoma embolism embolus emboli occlusion edema pneumonia
    pneumothorax collapse tube catheter dense density fatty fibroglandular pleural hilar zone zones adenopathy
    ventricle collection parenchyma parenchymal sulci vertebra vertebrae markings interstitial tuberculosis"""
)
# Words that English shares with a language close to it are evidence for neither.
_SHARED = word_set(
    """normal negative stable intact mild large aorta hernia edema pneumonia pneumothorax hematoma occlusion tube dense
    fracture fractures dislocation nodule nodules lesion lesions fibrosis granuloma stenosis calcification
    calcifications cancer tumor infection congestion consolidation effusion pleural bilateral lateral apical basal
    subdural epidural thorax in is a of an on as was severe catheter ich pe lvo sah sdh ptx tension massive minimal
    persistent base apex type interstitial hilar zone collection parenchyma multifocal focal diffuse
    residual recurrent extensive partial complete subtle dual situ status post hemithorax axial hyperdense hypodense
    distal proximal anterior posterior superior inferior"""
)
_ENGLISH = (_RESULTS | _ANATOMY_AND_DISEASE).union(
    word_set(
        """no not none the and or with without there this that these are were has have had be been for from to at by but
        which within than may could cannot seen noted present absent identified yes left right upper lower mid middle
        both chest head brain neck spine bone age years year months month size limits study exam view views findings
        prior new old low tiny trace likely possible probable again tip line place fluid air free active process
        cardiopulmonary intracranial subarachnoid vessel scalp skull bleed blood he she his her it patient denies pain
        all any some out category scattered extremely heterogeneously skeletal collapse pacemaker thickening airspace
        infiltrate resolved removed hiatal bibasilar basilar saddle positive neither nor appears shows suspected
        excluded above below larger smaller bigger big huge slight side remains visible since now still very patchy
        hazy streaky early dependent layering loculated chamber quadrant displacement overlying"""
    )
) - _SHARED
_KNOWN = _ENGLISH.union(
    _SHARED,
    *(words for w in WORDINGS for words in spell_out(";".join((w.phrases, w.signs, w.places, w.elsewhere, w.hints)))),
)
_ENGLISH_ENDINGS = ("ed", "ly", "ity", "ous", "ness", "thy", "ing", "ic", "ary")
_OTHER_LANGUAGES = word_set(
    """el los las del una con sin por para que se hay ni derrame neumotorax derecho derecha izquierdo izquierda torax
    pulmones hallazgos silueta cardiomegalia neumonia evidencia signos agudo aguda hemorragia atelectasia leve la le les
    des du de une est sans pas avec dans aucun aucune droit droite gauche epanchement minime der die das und kein keine
    keinen ohne mit ist nicht nachweis rechts links erguss pleuraerguss unauffaellig sem com nao dos uma direito direita
    esquerdo esquerda sinais ausencia pneumotorax il di della dei nella senza destro destra sinistro sinistra versamento
    pneumotorace assenza nessun limiti geen het een van en zonder niet beeld normaal ingen inga ikke och ei bez brak nie
    yok tidak nu"""
)
_NO_RESULT = """
    pending|awaiting|awaited|cancelled|canceled|unreported|unavailable|scanned|nondiagnostic|outside|imported;
    to follow; will follow; in progress; non diagnostic; see|refer; as above; no [formal|official|final] report|read;
    no [formal|official] interpretation|dictation; not [yet] [be|been] available|reported|dictated|performed|read;
    not [yet] [be|been] interpreted|completed|finalized; to|will be dictated|reported; for reference|storage"""
_PLACEHOLDERS = Phrases({"placeholder": _NO_RESULT})


def is_english(words: Set[str], site_words: Set[str]) -> bool:
    """Whether a text with these words is in English. `site_words` are those of the site's own phrases."""
    english, foreign = len(words & _ENGLISH), len(words & _OTHER_LANGUAGES)
    if english > 4 * foreign and english >= min(12, 0.2 * len(words)):
        return True
    spelled = {word for word in words if len(word) > 2 and word.isalpha()}
    unknown = spelled - _KNOWN - site_words
    foreign += sum(not word.isascii() for word in unknown)
    if not foreign:
        if not unknown or len(unknown) < len(spelled) / 2:
            return True
        english += sum(word.endswith(_ENGLISH_ENDINGS) for word in unknown)
    return english > 2 * foreign and english >= 0.15 * len(unknown)


def gives_result(sentences: list[list[str]], words: Set[str]) -> bool:
    """Whether sentences that mention none of the model's findings still say what the images show."""
    if words.isdisjoint(_RESULTS) and words.isdisjoint(_ANATOMY_AND_DISEASE):
        return False
    own = [sentence for sentence in sentences if not _PLACEHOLDERS.find(sentence)]
    if len(own) == len(sentences):
        return True
    return any(not _RESULTS.isdisjoint(sentence) for sentence in own)
