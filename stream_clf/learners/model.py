"""The one loop that predicts and learns, whichever interface the events came through."""

from ..batch import NONE
from ..compiled import FloatMatrix, Floats, Ints, State, array, compiled, large_kernel, scratch
from ..compiled.bytewise import prefetch
from ..compiled.lanes import WIDTH
from ..features.example import FEWEST_SLOTS, PRESENT, SLOTS, is_usable
from ..features.featurizer import Featurizer
from ..features.gathering import Feed
from ..features.upkeep import make_room
from .rule import CLASSES, Rule, Verdict

NEEDS_ROOM = -2
OPENING_LESSONS = 16
_HEAVIEST = 1e30
_SLOTS_THAT_STAY_CACHED = 2**12


class Model(State):
    features: Featurizer
    rule: Rule
    verdict: Verdict
    classes: int
    class_totals: Floats = array(CLASSES)
    class_weights: Floats = array(CLASSES, fill=1)
    balanced: bool
    # A digest of the first lessons, by which models with a shared past are recognised.
    opening: float
    # The ticket and row of the event that the example and the verdict are of, or 0.
    prepared: int = scratch()
    # For explaining.
    mix: Floats = scratch(CLASSES)
    shares: Floats = scratch(PRESENT)

    def __init__(self, features: Featurizer, rule: Rule, classes: int = 0) -> None:
        verdict = Verdict(classes=max(classes, 2))
        super().__init__(features=features, rule=rule, verdict=verdict, classes=classes)
        self.resize(SLOTS, max(len(features.rows), FEWEST_SLOTS))
        self.fit_classes(classes)
        features.vocabulary.rebuild_table()

    @staticmethod
    def room_for(classes: int) -> int:
        step = 1 << max(classes.bit_length() - 3, 0)
        return max(-(-classes // step) * step, 2)

    def fit_classes(self, count: int) -> None:
        self.prepared = 0
        self.all_or_nothing(lambda: self.resize(CLASSES, self.room_for(count)))

    def make_room(self, *feeds: Feed) -> None:
        try:
            self.all_or_nothing(lambda: make_room(self, self.features))
        except BaseException:
            # The one array that is rewritten in place.
            self.features.vocabulary.rebuild_table()
            raise
        for feed in feeds:
            feed.fit(self.features.example.dense)

    @compiled
    def look_ahead(self, feed: Feed, row: int) -> None:
        """Have what the next events need fetched from memory while this one is worked on."""
        vocabulary, gatherer, events = self.features.vocabulary, self.features.gatherer, feed.events
        starts = events.starts
        if vocabulary.size < _SLOTS_THAT_STAY_CACHED or row + 4 >= len(starts):
            return
        self.rule.expect(gatherer.found[: gatherer.foresee(feed, row + 1, vocabulary)])
        prefetch(starts, row + 4 * WIDTH)
        for entry in range(starts[row + 3], starts[row + 4]):
            vocabulary.expect(events.keys[entry])
        for entry in range(starts[row + 3], starts[row + 4], WIDTH):
            prefetch(events.keys, entry + 16 * WIDTH)

    @compiled
    def note_opening(self, label: int) -> None:
        example = self.features.example
        self.opening = 0.9 * self.opening + label
        for i in range(example.size):
            if is_usable(example.given[i]):
                key = self.features.vocabulary.keys[example.slots[i]]
                self.opening += key * 1e-19 * example.given[i] / (1 + abs(example.given[i]))

    @compiled
    def weigh(self, label: int, weight: float) -> float:
        """Count a lesson, and return its weight with its class's."""
        weight = min(weight, _HEAVIEST)
        self.class_totals[label] += weight
        if not self.balanced:
            return float(weight * self.class_weights[label])
        total = 0.0
        for k in range(self.classes):
            total += self.class_totals[k]
        return float(weight * total / (self.classes * self.class_totals[label]))


class Witness(State):
    """Is shown each prediction while the model is still as it was."""

    @compiled
    def see(self, model: Model, feed: Feed, row: int) -> None:
        pass


class Plan(State):
    """Events to predict, lessons to learn between them (see `Lessons`), and how far it has got."""

    arrivals: Feed
    predicted: Ints
    probabilities: FloatMatrix
    next_arrival: int
    lessons: Feed
    rows: Ints
    labels: Ints
    weights: Floats
    due: Ints
    next_lesson: int
    witness: Witness


@large_kernel
def follow(model: Model, plan: Plan) -> int:
    """Return the last prediction, or `NEEDS_ROOM` to be called again once there is."""
    model.features.gatherer.foreseen = 0
    outcome = _follow(model, plan)
    if model.features.vocabulary.unnamed:
        model.features.vocabulary.name_new(plan.lessons.events)
    return outcome


@compiled
def _follow(model: Model, plan: Plan) -> int:
    features, verdict = model.features, model.verdict
    arrival, lesson, best = plan.next_arrival, plan.next_lesson, NONE
    while True:
        learning = lesson < len(plan.rows) and plan.due[lesson] <= arrival
        if not learning and arrival == len(plan.predicted):
            plan.next_arrival = plan.next_lesson = 0
            return best
        if not learning and model.classes == 0:
            plan.predicted[arrival] = NONE
            arrival += 1
            continue
        feed = plan.lessons if learning else plan.arrivals
        row = plan.rows[lesson] if learning else arrival
        stale = model.prepared != feed.ticket + row
        if (stale and not features.gather(feed, row)) or (
            learning and not features.has_room_to_learn(feed)
        ):
            plan.next_arrival, plan.next_lesson, model.prepared = arrival, lesson, 0
            return NEEDS_ROOM
        if learning:
            stale |= features.learn()
            if plan.labels[lesson] >= model.classes:
                model.classes = plan.labels[lesson] + 1
                verdict.classes = max(model.classes, 2)
                stale = True
        # Learning may admit features, so it is not yet time to look up those of the next event.
        is_lesson_next = lesson < len(plan.rows) and plan.due[lesson] <= arrival + 1
        if learning or not (is_lesson_next and plan.lessons.ticket == feed.ticket):
            model.look_ahead(feed, row)
        if stale:
            features.scale()
            if not learning or model.rule.needs_verdict:
                model.rule.predict(features, verdict)
        if learning:
            label = plan.labels[lesson]
            model.rule.update(features, verdict, label, model.weigh(label, plan.weights[lesson]))
            if features.events <= OPENING_LESSONS:
                model.note_opening(label)
            model.prepared = 0
            lesson += 1
        else:
            best = plan.predicted[arrival] = verdict.best() if model.classes > 1 else 0
            for k in range(model.classes):
                plan.probabilities[arrival, k] = (
                    verdict.probabilities[k] if model.classes > 1 else 1
                )
            plan.witness.see(model, feed, row)
            model.prepared = feed.ticket + row
            arrival += 1
