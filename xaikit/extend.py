"""Base classes and helpers for the authors of explainers, adapters, checks and metrics."""

from xaikit.aliases import Bools as Bools, Floats as Floats, Ints as Ints, Name as Name
from xaikit.benchmarking.simulated import SIMULATED as SIMULATED
from xaikit.comparison.checks import Check as Check, Tables as Tables
from xaikit.comparison.comparison import AGREED as AGREED
from xaikit.comparison.metrics import Metric as Metric, Scoring as Scoring
from xaikit.compiled import kernel as kernel
from xaikit.data.features import label_codes as label_codes
from xaikit.data.frames import as_numbers as as_numbers
from xaikit.data.grids import Segments as Segments
from xaikit.data.ranks import (
    amount_below as amount_below,
    counts_below as counts_below,
    dense_ranks as dense_ranks,
    distinct_values as distinct_values,
    largest as largest,
    systematic_sample as systematic_sample,
)
from xaikit.data.round_numbers import (
    as_written as as_written,
    round_cuts as round_cuts,
    roundest as roundest,
)
from xaikit.data.text import joined as joined, percent as percent, value_text as value_text
from xaikit.engine.adapters import (
    Part as Part,
    PublicCall as PublicCall,
    SumModel as SumModel,
    adapter_for as adapter_for,
    known_labels as known_labels,
)
from xaikit.engine.adapting import adapt_model as adapt_model, model_inputs as model_inputs
from xaikit.engine.calling import (
    as_scores as as_scores,
    call_model as call_model,
    own_predictions as own_predictions,
    responses as responses,
    try_model as try_model,
)
from xaikit.engine.links import as_link as as_link
from xaikit.engine.model_forms import float32_thresholds as float32_thresholds
from xaikit.engine.rewiring import changed_parts as changed_parts, on_columns as on_columns
from xaikit.engine.shapley.estimate import (
    mean_adding_up as mean_adding_up,
    small_sample_factor as small_sample_factor,
)
from xaikit.engine.shapley.games import shapley_of_tables as shapley_of_tables
from xaikit.errors import counted as counted, require_count as require_count
from xaikit.explaining.balancing import (
    balancing_shift as balancing_shift,
)
from xaikit.explaining.derived import (
    score_fit as score_fit,
    strengths_of as strengths_of,
    with_parts_of_terms as with_parts_of_terms,
)
from xaikit.explaining.protocol import Tags as Tags
from xaikit.measures.agreement import distance as distance
from xaikit.measures.confusion import Confusion as Confusion, rate_interval as rate_interval
from xaikit.measures.experience import (
    FEWEST_ROWS as FEWEST_ROWS,
    Experience as Experience,
    neighbours_merged as neighbours_merged,
    pooled as pooled,
)
from xaikit.measures.intervals import ratio_intervals as ratio_intervals
from xaikit.measures.losses import LOG_LOSS_EPSILON as LOG_LOSS_EPSILON, as_loss as as_loss
from xaikit.measures.p_values import holm as holm
from xaikit.plugins import require_package as require_package
from xaikit.problem.folds import by_model as by_model
from xaikit.problem.protected import Protected as Protected
from xaikit.progress import track as track
from xaikit.results.assessment import THIN_ROWS as THIN_ROWS
from xaikit.results.criteria import (
    FLAGGED as FLAGGED,
    NOT_ASSESSED as NOT_ASSESSED,
    NOTE as NOTE,
    PASSED as PASSED,
    UNCLEAR as UNCLEAR,
    Chart as Chart,
    Section as Section,
    status_of as status_of,
)
from xaikit.results.frontier import frontier_chart as frontier_chart
from xaikit.results.verdicts import Verdict as Verdict, verdict_of as verdict_of
from xaikit.surrogate.axes import GroupLevels as GroupLevels
from xaikit.threads import (
    VALUES_PER_BATCH as VALUES_PER_BATCH,
    blas_threads as blas_threads,
    blocks as blocks,
    in_parallel as in_parallel,
    thread_count as thread_count,
)
from xaikit.validation.discrimination import Counterfactuals as Counterfactuals
from xaikit.validation.drift import measure_drift as measure_drift
from xaikit.validation.performance import experience_of as experience_of
