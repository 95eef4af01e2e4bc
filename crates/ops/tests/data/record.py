"""Records what Paddle and PyTorch make of the same steps: `record.py paddle|torch FOLDER`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

Arrays = dict[str, Any]
SHAPES = {"weight": (3, 5), "bias": (5,)}
STEPS = 24


def trajectory() -> Arrays:
    """Each parameter at each step, spread so that another order of addition changes the bits."""
    random = np.random.default_rng(1)
    shapes = {name: (STEPS, *shape) for name, shape in SHAPES.items()}
    return {
        name: (random.normal(size=shape) * 2.0 ** random.integers(-4, 4, shape)).astype("float32")
        for name, shape in shapes.items()
    }


def record_paddle(folder: Path) -> None:
    """The state dict half way, and what follows from it."""
    import paddle

    steps = trajectory()
    params = {name: paddle.create_parameter(SHAPES[name], "float32", name=name) for name in SHAPES}
    average = paddle.incubate.ModelAverage(0.4, list(params.values()), 2, 7)
    for param in params.values():
        param.sum().backward()  # A parameter with no gradient is passed over.

    def state() -> Arrays:
        return {key: np.array(value) for key, value in average.state_dict().items()}

    for step in range(STEPS):
        if step == STEPS // 2:
            save_file(state(), folder / "paddle_state.safetensors")
        for name, param in params.items():
            param.set_value(steps[name][step])
        average.step()
    rest = {name: values[STEPS // 2 :] for name, values in steps.items()} | state()
    with average.apply():
        rest |= {f"applied/{name}": np.array(param) for name, param in params.items()}
    save_file(rest, folder / "paddle_rest.safetensors", {"paddle": paddle.__version__})


def record_torch(folder: Path) -> None:
    """The weight's average after each step, by `swa_utils` with a decay of 0.9."""
    import torch
    from torch.optim import swa_utils

    steps = trajectory()["weight"]
    model = torch.nn.ParameterList([torch.zeros(SHAPES["weight"])])
    averaged = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9))
    averages = []
    for value in steps:
        model[0].data.copy_(torch.from_numpy(value))
        averaged.update_parameters(model)
        averages.append(next(averaged.parameters()).detach().numpy().copy())
    tensors = {"weight": steps, "average": np.stack(averages)}
    save_file(tensors, folder / "torch_ema.safetensors", {"torch": str(torch.__version__)})


if __name__ == "__main__":
    {"paddle": record_paddle, "torch": record_torch}[sys.argv[1]](Path(sys.argv[2]))
