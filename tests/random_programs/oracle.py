"""Runs a program in PyTorch, and notes what Gradus must show and which errors it may throw.

Two things make this a stricter oracle than plain PyTorch. Saved tensors are copies and graphs are never freed, so
it has the right gradient even where PyTorch would throw. And a recomputed function is simply called.

A comment that starts with "Listed" marks a difference that docs/differences.md lists.
"""

from typing import NamedTuple

import torch
from ops import OPS, VIEWS, need, off_zero, sliced


class NoAnswer(Exception):
    """PyTorch failed in the middle of a backward pass."""


class Statement(NamedTuple):
    op: str
    target: int = -1
    variables: tuple = ()
    numbers: tuple = ()

    def line(self):
        return " ".join(map(str, [self.op, self.target, len(self.variables), *self.variables, *self.numbers]))

    def __str__(self):
        arguments = ", ".join([f"v{name}" for name in self.variables] + [str(number) for number in self.numbers])
        return (f"v{self.target} = " if self.target >= 0 else "") + f"{self.op}({arguments})"


# Each changes its first operand. `y` is a copy, since PyTorch leaves overlapping writes undefined.
COMPOUND = {
    "+=": lambda x, y: x.add_(y),
    "-=": lambda x, y: x.sub_(y),
    "*=": lambda x, y: x.mul_(y),
    "/=": lambda x, y: x.div_(off_zero(y)),
    "scale": lambda x, number: x.mul_(number),
}
WRITES = COMPOUND | {
    "copy_": lambda x, y: x.copy_(y),
    "fill_": lambda x, number: x.fill_(number),
    "row=": lambda x, y, row: x[row].copy_(y),
    "slice=": lambda x, y, *where: sliced(x, *where).copy_(y),
    "slice+=": lambda x, y, *where: sliced(x, *where).add_(y),
}
REARRANGED = ("attention", "window_attention", "einsum")  # Their results may be permuted views.
READ_BACK = ("cumprod", "linear_recurrence")  # Our derivatives read their results, and PyTorch's do not.
HOOKS = [lambda gradient: gradient * -2, torch.tanh, lambda gradient: gradient * 3]

# Parts of Gradus's messages
CHANGED, OUT_OF_DATE, FREED = "changed in place", "is out of date", "an earlier backward freed"
NO_FLOW = ("only under NoGrad", "no gradient flows through a write")
NO_GRADIENT = ("must need a gradient", "no gradient has reached")


def memory_of(x):
    return x.untyped_storage().data_ptr()


def copies_saved_tensors():
    return torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x)


class Oracle:
    def __init__(self, masks):
        self.masks, self.drawn = masks, [0, 0]  # For the two generators of dropout
        self.variables = {}
        self.blocks = []  # For each open one, the variables outside it; None for `no_grad`
        self.program = []
        self.script = []  # The program with its `show` statements
        self.expected = []  # For each of those: it, the tensor or None, and the errors that have a cause by then
        self.causes = set()
        self.recomputes_hook = False
        self.refusal = None  # PyTorch's message, if it refused the last statement
        self.outdated = set()  # Variables that may have missed a write
        # Sets of memory
        self.written, self.left, self.rearranged, self.watched_views = set(), set(), set(), set()
        self.read_back = set()
        self.keep_alive = []  # So that no address is used twice

    def records(self):
        return None not in self.blocks

    def in_function(self):
        return any(block is not None for block in self.blocks)

    def step(self, statement):
        """Raises Unsuitable, or PyTorch's error, before anything has changed."""
        x = [self.variables[name] for name in statement.variables]
        with torch.set_grad_enabled(self.records()):
            result = self.run(statement, x)
        if result is not None:
            self.variables[statement.target] = result
            self.keep_alive.append(result)
            if any(name in self.outdated for name in statement.variables) and statement.op in VIEWS:
                self.outdated.add(statement.target)
        self.program.append(statement)
        self.script.append(statement)
        if result is not None and not self.in_function():
            self.show("show", statement.target)
        if statement.op.startswith("backward"):
            self.show_all("show_grad")

    def refuse(self, statement, error):
        self.program.append(statement)
        self.script.append(statement)
        self.refusal = str(error)

    def finish(self):
        if self.refusal is None:
            self.show_all("show")
            self.show_all("show_grad")

    def show(self, op, name):
        x = self.variables[name]
        if op == "show_grad":
            x = x.grad if x.is_leaf or x.retains_grad else None
        need(x is None or x.detach().abs().max() < 1e6)
        self.script.append(Statement(op, -1, (name,)))
        shown = None if x is None else (list(x.shape), x.detach().flatten().tolist())
        self.expected.append((self.script[-1], shown, frozenset(self.causes)))

    def show_all(self, op):
        for name, x in self.variables.items():
            if op == "show" or x.retains_grad or x.is_leaf:
                self.show(op, name)

    def run(self, statement, x):
        op, numbers = statement.op, statement.numbers
        if op == "new":
            needs_grad, rank, *rest = numbers
            values = torch.tensor(rest[rank:], dtype=torch.float64)
            return values.reshape(rest[:rank]).clone().requires_grad_(bool(needs_grad))
        if op in VIEWS:
            return self.view(op, x[0], numbers)
        if op in OPS:
            y = OPS[op].run(*x, *numbers)
            need(0 < y.numel() <= 64 and y.ndim <= 4 and y.detach().abs().max() < 100)
            y = y.clone(memory_format=torch.contiguous_format)  # Listed: a result's layout is not PyTorch's.
            if op in REARRANGED or (op.endswith("softmax") and numbers[0] % y.ndim != y.ndim - 1):
                self.rearranged.add(memory_of(y))
            if op in READ_BACK:
                self.read_back.add(memory_of(y))
            return y
        if op == "dropout":
            first = self.drawn[numbers[0]]
            self.drawn[numbers[0]] += x[0].numel()
            return x[0].contiguous() * self.masks[numbers[0]][first : first + x[0].numel()].reshape(x[0].shape)
        if op in WRITES:
            return self.write(statement, x)
        if op in ("no_grad", "recompute", "end"):
            return self.open_or_close(statement, x)
        need(not self.in_function() or op == "hook")
        if op == "derivative":
            return self.derivative(*x)
        return self.autograd(op, x, numbers)

    def derivative(self, y, x):
        """Of Σ sin(y), in the graph."""
        need(self.records() and y.requires_grad and x.requires_grad)
        need(memory_of(x) not in self.read_back)  # Listed
        # Listed: PyTorch's `grad` also adds to the gradients of tensors that retain theirs.
        need(not any(tensor.retains_grad for tensor in self.keep_alive))
        # Listed: PyTorch gives a view a new place in the graph when its memory is written.
        need(not x._is_view() or memory_of(x) not in self.written)
        try:
            (gradient,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True, allow_unused=True)
        except RuntimeError as error:
            raise NoAnswer(error) from error
        need(gradient is not None and gradient.requires_grad and gradient.detach().abs().max() < 100)
        if any(statement.op == "own_product" for statement in self.program):
            self.causes.add("[own_product]")  # It is not marked as differentiable.
        if any(statement.op == "hook" and statement.numbers == (2,) for statement in self.program):
            self.causes.update(NO_FLOW)  # Listed: that hook writes to a gradient that is in the graph.
        if self.recomputes_hook:
            self.causes.add("registers hooks has no second derivative")  # Listed
        if x._is_view():
            self.watched_views.add(memory_of(x))
        return gradient.clone(memory_format=torch.contiguous_format)

    def view(self, op, x, numbers):
        # Listed: whether these copy depends on the layout.
        need(op not in ("reshape", "flatten", "contiguous") or memory_of(x) not in self.rearranged)
        y = VIEWS[op].run(x, *numbers)
        need(0 < y.numel() <= 64 and y.ndim <= 4)
        # Listed: a view that is made under NoGrad is detached.
        return y if self.records() or y is x else y.detach()

    def write(self, statement, x):
        op, name, memory = statement.op, statement.variables[0], memory_of(x[0])
        # Listed: PyTorch drops a view's hooks when its memory is written.
        need(memory not in self.watched_views)
        flows = self.records() and any(operand.requires_grad for operand in x)
        # Listed: a tensor that is overwritten after it went out of date has its old place in the graph.
        need(name not in self.outdated or (self.records() and x[0].requires_grad))
        others = [operand.clone() for operand in x[1:]]
        with torch.no_grad():
            trial = x[0].clone()
            WRITES[op](trial, *others, *statement.numbers)
            need(trial.abs().max() < 100)
        is_broadcast = any(size > 1 and stride == 0 for size, stride in zip(x[0].shape, x[0].stride(), strict=True))
        WRITES[op](x[0], *others, *statement.numbers)

        self.written.add(memory)
        if is_broadcast:
            self.causes.add("a broadcast view cannot be written")
        if not flows or self.left:  # Once a tensor has left its memory, the two may disagree on `flows`.
            self.causes.update([CHANGED, "[recompute] the function must do the same"])
        if flows and op not in COMPOUND:
            self.causes.update(NO_FLOW)  # Listed
        elif flows:
            self.causes.update([OUT_OF_DATE, *NO_GRADIENT])
            self.left.add(memory)
            if not x[0].is_contiguous():
                self.rearranged.add(memory)
            aliases = {other for other, y in self.variables.items() if memory_of(y) == memory}
            self.outdated |= aliases if self.in_function() else aliases - {name}

    def open_or_close(self, statement, x):
        if statement.op == "no_grad":
            self.blocks.append(None)
        elif statement.op == "recompute":
            self.blocks.append(dict(self.variables))
            self.variables[statement.target] = x[0]
            if statement.variables[0] in self.outdated:
                self.outdated.add(statement.target)
        elif (outside := self.blocks.pop()) is not None:
            self.variables = outside
            if statement.variables[0] in self.outdated:
                self.outdated.add(statement.target)
            with torch.set_grad_enabled(self.records()):
                return x[0].view_as(x[0]) if self.records() and x[0].requires_grad else x[0]
        return None

    def autograd(self, op, x, numbers):
        tensor = x[0]
        if op == "requires_grad":
            # Listed: views that were made earlier do not follow.
            shared = [y for y in self.keep_alive if y._base is tensor]
            need(tensor.is_leaf and not tensor._is_view() and not shared)
            if tensor.requires_grad != bool(numbers[0]):
                tensor.requires_grad_(bool(numbers[0]))
                tensor.grad = None  # Listed: freezing drops the gradient.
                # A recomputed function meets the change in its second run.
                self.causes.update(["began to need a gradient", "[register_hook]", *NO_FLOW])
            return None
        need(tensor.requires_grad)
        if op in ("hook", "retain_grad"):
            need(memory_of(tensor) not in self.read_back)  # Listed
            self.recomputes_hook |= self.in_function()
            if tensor._is_view():
                need(memory_of(tensor) not in self.written)
                self.watched_views.add(memory_of(tensor))
            if op == "hook":
                tensor.register_hook(lambda gradient: None if gradient is None else HOOKS[numbers[0]](gradient))
            else:
                tensor.retain_grad()
        elif op.startswith("backward"):
            need(self.records())
            seed = x[1].detach().clone() if op == "backward_with" else torch.ones_like(tensor)
            try:
                tensor.backward(seed, retain_graph=True)
            except RuntimeError as error:
                raise NoAnswer(error) from error
            if not numbers[0]:
                self.causes.add(FREED)
        else:
            need((tensor.is_leaf or tensor.retains_grad) and tensor.grad is not None)
            if op == "grad":
                need(tensor.grad.is_contiguous())  # Listed: gradients are row-major.
                self.causes.add(CHANGED)  # The next backward adds to it.
                return tensor.grad
            tensor.grad = x[1].detach().clone(memory_format=torch.contiguous_format) if op == "grad=" else None
        return None
