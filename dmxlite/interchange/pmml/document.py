"""Assembles a PMML document: the header, the dictionaries and one model element."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from dmxlite.algorithms.common.export_ir import RuleSet
from dmxlite.interchange.outputs import ExportOutput, check_export_size, collect_inputs
from dmxlite.interchange.pmml.elements import build_element, build_field_ref, format_value, serialize_document
from dmxlite.interchange.pmml.fields import FieldRegistry, build_mining_schema
from dmxlite.interchange.pmml.model_writer import ModelWriter
from dmxlite.interchange.pmml.rules import BASKET, ITEM, build_association_model
from dmxlite.version import VERSION


def build_scoring_document(name: str, algorithm: str, outputs: Sequence[ExportOutput]) -> str:
    inputs = collect_inputs(*(form for _, form in outputs))
    fields = FieldRegistry(inputs)
    writers = [ModelWriter(fields, output, len(outputs) == 1) for output in outputs]
    models = [writer.write_model() for writer in writers]
    schema = build_mining_schema(inputs, (writer.target_field for writer in writers))
    model = models[0] if len(models) == 1 else _build_model_chain(models, fields, schema)
    return _build_document(name, algorithm, fields.data_fields, fields.derived_fields, model)


def build_rules_document(name: str, algorithm: str, rules: RuleSet) -> str:
    check_export_size(len(rules.supports) + len(rules.rule_ids))
    data_fields = [
        build_element("DataField", name=field_name, optype="categorical", dataType="string")
        for field_name in (BASKET, ITEM)
    ]
    return _build_document(name, algorithm, data_fields, [], build_association_model(rules))


def _build_model_chain(models: list[Element], fields: FieldRegistry, schema: Element) -> Element:
    """Combine the models of several targets as segments, since evaluators run only the first model.

    A chain returns the result of its last segment, so that segment only forwards the other segments' outputs.
    """
    mining_fields, output_fields = [], []
    for model in models:
        for segment_name, attributes in _rename_final_outputs(model, fields).items():
            mining_fields.append(build_element("MiningField", name=segment_name))
            forwarded = attributes | {"feature": "transformedValue", "value": None}
            output_fields.append(build_element("OutputField", build_field_ref(segment_name), **forwarded))
    forwarding_model = build_element(
        "RegressionModel",
        build_element("MiningSchema", *mining_fields),
        build_element("Output", *output_fields),
        build_element("RegressionTable", intercept=0.0),
        functionName="regression",
    )
    segments = (
        build_element("Segment", build_element("True"), segment_model, id=segment_id)
        for segment_id, segment_model in enumerate([*models, forwarding_model], 1)
    )
    segmentation = build_element("Segmentation", *segments, multipleModelMethod="modelChain")
    return build_element("MiningModel", schema, segmentation, functionName="regression")


def _rename_final_outputs(model: Element, fields: FieldRegistry) -> dict[str, dict[str, str]]:
    """Give the final outputs of `model` internal names. Return their original attributes by new name."""
    outputs = [output for output in model.findall("Output/OutputField") if not output.get("isFinalResult")]
    original_attributes = {
        fields.reserve_name(f"own({output.get('name')})"): dict(output.attrib) for output in outputs
    }
    new_names = {attributes["name"]: new_name for new_name, attributes in original_attributes.items()}
    for tag, key in (("OutputField", "name"), ("FieldRef", "field")):
        for element in model.iter(tag):
            element.set(key, new_names.get(element.attrib[key], element.attrib[key]))
    return original_attributes


def _build_document(
    name: str, algorithm: str, data_fields: list[Element], derived_fields: list[Element], model: Element
) -> str:
    model.attrib |= {"modelName": format_value(name), "algorithmName": algorithm}
    root = build_element(
        "PMML",
        build_element("Header", build_element("Application", name="dmxlite", version=VERSION)),
        build_element("DataDictionary", *data_fields, numberOfFields=len(data_fields)),
        build_element("TransformationDictionary", *derived_fields) if derived_fields else None,
        model,
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    return serialize_document(root)
