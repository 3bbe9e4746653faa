"""An MLServer model that checks its inputs, which the server itself does not. It runs in MLServer's venv."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.errors import InferenceError
from mlserver.types import InferenceResponse

SIGNATURE = {"tokens": ("INT64", 3), "text": ("BYTES", 1)}


class Checking(MLModel):
    async def predict(self, payload):
        inputs = {tensor.name: tensor for tensor in payload.inputs}
        if inputs.keys() != SIGNATURE.keys():
            raise InferenceError(f"wrong names: {list(inputs)}")
        rows = len(payload.id.split(","))
        for name, (datatype, width) in SIGNATURE.items():
            tensor = inputs[name]
            if (tensor.datatype, tensor.shape, len(tensor.data)) != (datatype, [rows, width], rows * width):
                raise InferenceError(f"wrong type or shape: {name}")
        tokens = NumpyCodec.decode_input(inputs["tokens"]).tolist()
        if StringCodec.decode_input(inputs["text"]) != [f"語 {row}" for row in tokens]:
            raise InferenceError("wrong values")
        echo = StringCodec.encode_output("echo", list(map(str, tokens)), use_bytes=False)
        return InferenceResponse(model_name=self.name, id=payload.id, outputs=[echo])
