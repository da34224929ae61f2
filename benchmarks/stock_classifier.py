"""The classifier as a stock export would give it: in float32, where ours multiplies 8-bit whole numbers."""

import onnx
from onnx import helper, numpy_helper


def in_float32(graph: bytes) -> bytes:
    model = onnx.load_from_string(graph)
    nodes, stored = model.graph.node, {each.name: each for each in model.graph.initializer}
    maker = {name: node for node in nodes for name in node.output}
    user = {name: node for node in nodes for name in node.input}
    for product in [node for node in nodes if node.op_type == "MatMulInteger"]:
        rounding, cast = maker[product.input[0]], user[product.output[0]]
        rescaling = user[cast.output[0]]
        scales = maker[rescaling.input[1]]
        codes, zero, scale = (stored[name] for name in (product.input[1], product.input[3], scales.input[1]))
        whole = numpy_helper.to_array(codes).astype("f4") - numpy_helper.to_array(zero)
        codes.CopyFrom(numpy_helper.from_array(whole * numpy_helper.to_array(scale), codes.name))
        product.CopyFrom(helper.make_node("MatMul", [rounding.input[0], codes.name], rescaling.output))
        for node in (rounding, scales, cast, rescaling):
            nodes.remove(node)
        for unused in (zero, scale):
            model.graph.initializer.remove(unused)
    del model.graph.value_info[:]  # which still calls the weights whole numbers
    return model.SerializeToString()
