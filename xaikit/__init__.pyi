from . import extend as extend, plots as plots, testing as testing
from .benchmarking.study import run_study as run_study
from .benchmarking.truth import KnownProblem as KnownProblem
from .comparison.compare import compare as compare, compare_models as compare_models
from .comparison.comparison import Comparison as Comparison
from .comparison.diagnosis import Disagreement as Disagreement
from .comparison.loading import load as load
from .comparison.outputs import OutputComparisons as OutputComparisons
from .comparison.tables import AgreementDetail as AgreementDetail
from .data.features import Feature as Feature
from .data.sample import Sample as Sample
from .data.simulated import simulate_motor as simulate_motor
from .engine.adapters import (
    AdaptedModel as AdaptedModel,
    Adapter as Adapter,
    Example as Example,
    Function as Function,
    Predictions as Predictions,
)
from .engine.additive import Terms as Terms
from .engine.engine import DEFAULT_BUDGET as DEFAULT_BUDGET, Engine as Engine
from .engine.links import Link as Link
from .engine.model_forms import TermModel as TermModel, Tree as Tree, TreeModel as TreeModel
from .engine.shapley.estimate import ShapleyValues as ShapleyValues
from .engine.trees.ensemble import Trees as Trees
from .errors import (
    InputError as InputError,
    Interrupted as Interrupted,
    ModelError as ModelError,
    NotApplicable as NotApplicable,
    XaikitError as XaikitError,
)
from .explaining.attribution_files import write_attributions as write_attributions
from .explaining.averaging import Averaging as Averaging
from .explaining.editing import (
    Edited as Edited,
    Flatten as Flatten,
    Monotone as Monotone,
    edit as edit,
)
from .explaining.explain import explain as explain
from .explaining.protocol import Explainer as Explainer, Imported as Imported
from .explaining.reason_files import write_reasons as write_reasons
from .explaining.reasons import reasons as reasons
from .explaining.validity import ExplainerError as ExplainerError
from .files.partitions import Partitioned as Partitioned
from .measures.losses import Loss as Loss
from .measures.weighted import Estimate as Estimate, Tally as Tally
from .parallel.transfer import WorkerError as WorkerError
from .parallel.workers import workers as workers
from .plugins import comes_from as comes_from
from .problem.cutoff import Cutoff as Cutoff
from .problem.derived import difference as difference
from .problem.folds import Folds as Folds
from .problem.outputs import Outputs as Outputs
from .problem.problem import Problem as Problem
from .problem.product import Product as Product
from .problem.reason_codes import ReasonCodes as ReasonCodes
from .problem.suggestions import suggest_groups as suggest_groups
from .rating.reading import read_rating_table as read_rating_table
from .report.document import Document as Document
from .report.trials import add_trials as add_trials
from .results.assessment import (
    Assessment as Assessment,
    Challenge as Challenge,
    PartAssessment as PartAssessment,
)
from .results.criteria import CheckResult as CheckResult, Criteria as Criteria, Finding as Finding
from .results.decisions import Decisions as Decisions
from .results.evidence import Evidence as Evidence
from .results.explanation import (
    Context as Context,
    Cost as Cost,
    Explanation as Explanation,
    Provenance as Provenance,
)
from .results.fairness import Fairness as Fairness
from .results.game import Game as Game
from .results.impact import Impact as Impact
from .results.ladder import Ladder as Ladder
from .results.outputs import OutputExplanations as OutputExplanations
from .results.parts import (
    Attributions as Attributions,
    Effects as Effects,
    Importances as Importances,
)
from .results.ranking import RankTests as RankTests
from .results.shift import Shift as Shift
from .results.trials import Trials as Trials
from .surrogate.additive import (
    AdditiveSurrogate as AdditiveSurrogate,
    Surrogate as Surrogate,
    Term as Term,
)
from .surrogate.axes import (
    Axis as Axis,
    Basis as Basis,
    Categories as Categories,
    Linear as Linear,
    Slope as Slope,
    Spline as Spline,
    Steps as Steps,
)
from .surrogate.regional import Region as Region, RegionalSurrogate as RegionalSurrogate
from .validation.discrimination import discrimination_free_price as discrimination_free_price
from .validation.impact import impact as impact
from .validation.shift import shift as shift
