"""`stream-clf consume`."""

from typing import Any

from ..kafka.options import ConsumeOptions
from .parser import Parser
from .results import has_records_on_stdout, show, showing_if_stopped

EXAMPLES = """\
examples:
  stream-clf consume events --brokers localhost:9092 --until-end
  stream-clf consume payments --brokers kafka:9093 --client-config client.properties \\
      --labels-topic chargebacks --label-timeout 7d --unlabelled ok \\
      --predictions-topic scores --checkpoint state --monitor 9464

exit status: 0 done or told to stop, 1 failed, 2 wrong usage, 3 done but records were rejected"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("topics", nargs="+", metavar="TOPIC", help="topics of events")
    parser.add_json_switch()
    parser.add_options(ConsumeOptions)


def run(arguments: dict[str, Any]) -> int:
    topics, as_json = arguments.pop("topics"), arguments.pop("json")
    options = ConsumeOptions.of(arguments)
    to_stderr = has_records_on_stdout(options, as_json)

    from ..kafka.consume import run_consumer
    from .live_view import watching

    with showing_if_stopped(as_json, to_stderr), watching(may_draw=not to_stderr) as watch:
        result = run_consumer(topics, options, watch=watch)
    status = show(result, as_json, to_stderr)
    # To a supervisor, any other status after its SIGTERM is a failure.
    return status if options.until_end else 0
