"""Writes a random program, running each statement in the oracle as it goes, so that most are valid."""

import math
import random

from ops import OPS, VIEWS, Unsuitable, a_slice, narrower, need, sliced
from oracle import COMPOUND, WRITES, Oracle, Statement


class Refused(Exception):
    """The program ends in a statement that PyTorch refuses."""


class Generator(random.Random):
    def __init__(self, seed, masks):
        super().__init__(seed)
        self.oracle = Oracle(masks)
        self.names = 0
        # Each program has its own mix, so that some dwell on a few features.
        usual = {self.op: 6, self.view: 5, self.compound: 3, self.write: 2, self.no_grad: 1, self.recompute: 1.5}
        usual |= {self.dropout: 0.7, self.watch: 1.5, self.backward: 1, self.touch_gradient: 1, self.freeze: 0.5}
        usual |= {self.derivative: 2}
        self.kinds = list(usual)
        self.weights = [weight * self.choice([0.1, 1, 1, 2]) for weight in usual.values()]

    def program(self):
        try:
            for needs_grad in (True, self.random() < 0.5):
                self.new([self.size() for _ in range(self.choice([0, 1, 2, 2, 2, 3]))], needs_grad)
            self.statements(self.randint(3, 14))
            self.attempt(self.finish)
        except Refused:
            pass
        self.oracle.finish()
        return self.oracle

    def size(self):
        return self.choice([1, 2, 2, 3, 3, 4])

    def number(self):
        return round(self.choice([-1, 1, 1]) * self.uniform(0.2, 1.8), 3)

    def name(self):
        self.names += 1
        return self.names

    def emit(self, op, variables=(), numbers=(), has_result=False):
        statement = Statement(op, self.name() if has_result else -1, tuple(variables), tuple(numbers))
        try:
            self.oracle.step(statement)
        except RuntimeError as error:
            need(not self.oracle.blocks and self.random() < 0.05)
            self.oracle.refuse(statement, error)
            raise Refused from error
        return statement.target

    def attempt(self, kind):
        try:
            kind()
        except Unsuitable:
            return False
        return True

    def statements(self, count):
        for _ in range(count):
            any(self.attempt(self.choices(self.kinds, self.weights)[0]) for _ in range(5))

    def new(self, shape, needs_grad):
        values = [self.number() for _ in range(math.prod(shape))]
        return self.emit("new", (), [int(needs_grad), len(shape), *shape, *values], True)

    def pick(self, suits=lambda x: True):
        """Mostly a recent variable, and seldom one that Gradus may refuse to read."""
        names = [name for name, x in self.oracle.variables.items() if suits(x)]
        if self.random() < 0.95:
            names = [name for name in names if name not in self.oracle.outdated]
        need(names)
        return self.choices(names, [(place + 1) ** 2 for place in range(len(names))])[0]

    def operand(self, shape, may_need_grad=True):
        try:
            need(self.random() < 0.8)
            return self.pick(lambda x: list(x.shape) == list(shape) and (may_need_grad or not x.requires_grad))
        except Unsuitable:
            return self.new(shape, may_need_grad and not self.oracle.in_function() and self.random() < 0.6)

    def shape_of(self, name):
        return list(self.oracle.variables[name].shape)

    def call(self, table):
        op, x = self.choice(list(table)), self.pick()
        shapes, numbers = table[op].choose(self, self.shape_of(x))
        self.emit(op, [x, *map(self.operand, shapes)], numbers, True)

    def op(self):
        self.call(OPS)

    def view(self):
        self.call(VIEWS if self.random() < 0.8 else {"alias": VIEWS["alias"]})

    def dropout(self):
        self.emit("dropout", [self.pick()], [self.randrange(2)], True)

    def compound(self):
        op, x = self.choice(list(COMPOUND)), self.pick()
        if op == "scale":
            self.emit(op, [x], [self.number()])
        else:
            self.emit(op, [x, self.operand(narrower(self, self.shape_of(x)))])

    def write(self):
        may_flow = not self.oracle.records() or self.random() < 0.05
        op = self.choice([op for op in WRITES if op not in COMPOUND])
        x = self.pick(lambda x: may_flow or not x.requires_grad)
        shape, numbers = self.shape_of(x), []
        if op == "fill_":
            self.emit(op, [x], [self.number()])
            return
        if op == "row=":
            need(shape)
            shape, numbers = shape[1:], [self.randrange(-shape[0], shape[0])]
        elif op != "copy_":
            numbers = a_slice(self, shape)[1]
            shape = list(sliced(self.oracle.variables[x], *numbers).shape)
        self.emit(op, [x, self.operand(narrower(self, shape), may_flow)], numbers)

    def no_grad(self):
        need(self.oracle.records())
        self.emit("no_grad")
        self.statements(self.randint(1, 3))
        self.emit("end")

    def recompute(self):
        need(len(self.oracle.blocks) < 2)
        self.emit("recompute", [self.pick()], has_result=True)
        self.attempt(self.op)
        self.statements(self.randint(0, 4))
        self.emit("end", [list(self.oracle.variables)[-1]], has_result=True)

    def watch(self):
        x = self.pick(lambda x: x.requires_grad)
        if self.random() < 0.7:
            self.emit("hook", [x], [self.randrange(3)])
        else:
            self.emit("retain_grad", [x])

    def freeze(self):
        x = self.pick(lambda x: x.is_leaf)
        for _ in range(self.randint(1, 2)):
            self.emit("requires_grad", [x], [int(not self.oracle.variables[x].requires_grad)])

    def touch_gradient(self):
        x = self.pick(lambda x: (x.is_leaf or x.retains_grad) and x.grad is not None)
        op = self.choice(["grad", "grad=", "zero_grad"])
        self.emit(op, [x, self.operand(self.shape_of(x))] if op == "grad=" else [x], has_result=op == "grad")

    def backward(self, x=None, retains=0.85):
        x = x or self.pick(lambda x: x.requires_grad)
        if self.random() < 0.3:
            self.emit("backward", [x], [int(self.random() < retains)])
        else:
            self.emit("backward_with", [x, self.operand(self.shape_of(x))], [int(self.random() < retains)])

    def derivative(self):
        y = self.pick(lambda x: x.requires_grad and not x.is_leaf)
        self.emit("derivative", [y, self.pick(lambda x: x.requires_grad)], has_result=True)

    def finish(self):
        """A loss that depends on several variables, so that most of the program has a part in some gradient."""
        loss, *terms = [self.pick(lambda x: x.requires_grad) for _ in range(self.randint(1, 3))]
        for x in terms:
            loss = self.emit(
                "add", [loss, self.emit("total", [self.emit("sin", [x], (), True)], (), True)], (), True
            )
        self.backward(loss, 0.2)
