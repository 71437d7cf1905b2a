"""A result as JUnit XML: a test for each run, and one each for the thresholds and the baseline if they failed."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from surefoot.evals import wording
from surefoot.evals.results import Result

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render(result: Result) -> str:
    tests = [(wording.label(result, trial), trial.seconds, trial.problems) for trial in result.trials]
    others = {"thresholds": result.missed_thresholds, "baseline": result.regressions}
    tests += [(name, 0, problems) for name, problems in others.items() if problems]
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=result.agent, tests=str(len(tests)), errors="0")
    suite.set("failures", str(sum(bool(problems) for *_, problems in tests)))
    suite.set("time", f"{sum(seconds for _, seconds, _ in tests):.3f}")
    properties = SubElement(suite, "properties")
    for name, value in ({"Model": result.model, "Writes": result.writes} | wording.summary(result)).items():
        SubElement(properties, "property", name=name, value=value)
    for name, seconds, problems in tests:
        test = SubElement(suite, "testcase", classname=result.agent, name=name, time=f"{seconds:.3f}")
        if problems:
            SubElement(test, "failure", message=problems[0]).text = "\n".join(problems)
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_XML.sub("\ufffd", tostring(root, "unicode")) + "\n"
