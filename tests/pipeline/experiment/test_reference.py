"""The list of stages, their reference page and the JSON schema."""

import json
import re

from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

import tomoloom
from tomoloom.plugin.registry import components


def test_the_schema_takes_what_runs_and_finds_slips(cli, request):
    root = request.config.rootpath
    pages = [re.findall("```yaml\n(.*?)```", page.read_text("utf-8"), re.S) for page in root.glob("docs/*.md")]
    texts = [text for page in pages for text in page if "steps:" in text]
    texts += [path.read_text("utf-8") for path in (*root.glob("configs/*.yaml"), *root.glob("flows/*/demo.yaml"))]
    Draft202012Validator.check_schema(schema := json.loads(cli("schema")[1]))

    def faults(text):
        return list(Draft202012Validator(schema).iter_errors(YAML(typ="safe").load(text)))

    assert len(texts) > 8
    assert schema["properties"]["seed"]["description"] == "The seed from which all random numbers are drawn."
    assert [fault for text in texts for fault in faults(text)] == []
    assert not faults("steps: [{regularized: {priors: [tv, {huber: null}], id: a}}, {fbp: null, from: a}]")
    slips = ["fpb", "{fbp: {filter: han}}", "{fbp: {filtre: hann}}", "{regularized: {priors: [vt]}}", "{fbp: hann}"]
    assert all(faults(f"steps: [{slip}]") for slip in slips)
    assert faults("steps: [read]\nwatch: {pattern: a}")


def test_every_reference_in_the_schema_has_its_definition(cli):
    _, text = cli("schema")
    assert set(re.findall(r'"#/\$defs/(\w+)"', text)) == json.loads(text)["$defs"].keys()


def test_stages_lists_and_explains(cli):
    assert "Filtered back-projection" in cli("stages")[1]
    assert "shepp-logan" in cli("stages", "fbp")[1]
    assert "geometry.detector.pixel_mm" in cli("stages", "read")[1]
    assert "corner" in cli("stages", "huber")[1]
    assert cli("stages", "fpb")[0] == 2


def test_the_reference_has_every_component_and_its_links_lead_to_headings(cli):
    page = cli("stages", "--markdown")[1]
    headings = re.findall("^#+ (.*)", page, re.M)
    assert len(headings) == len(set(headings))
    assert {*components(tomoloom.Stage), "prior.tv", "model.blur", "reader.tiff", "accept.rules"} <= set(headings)
    assert set(re.findall(r"\(#(.*?)\)", page)) <= {heading.replace(".", "") for heading in headings}
    assert page.count("| `source_to_axis_mm` | number > 0 |  | The distance from a fan") == 1
    assert "| `seed` | integer ≥ 0 | `0` | The seed from which all random numbers are drawn. |" in page
