//! Writes labels, `try`, and the jumps that leave them.
//!
//! Boa's `continue` closes the iterators of the loops that it leaves, and its `break` does not. So
//! a labelled statement stands in a `do { .. } while (false)`, which a `continue` ends.

use boa_engine::ast::statement::{Labelled, LabelledItem, Try};
use boa_engine::interner::Sym;

use super::printer::{Jump, Printer, Target, TargetKind};

impl Printer<'_> {
    /// The statement that `write` gives, under a label of its own.
    pub(super) fn target(
        &mut self,
        kind: TargetKind,
        write: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let name = self.fresh_name();
        self.frame.targets.push(Target {
            name: name.clone(),
            kind,
        });
        let statement = write(self);
        self.frame.targets.pop();
        format!("{name}: {statement}")
    }

    pub(super) fn labelled(&mut self, labelled: &Labelled) -> String {
        // Strict mode has no labelled function.
        let LabelledItem::Statement(statement) = labelled.item() else {
            return String::new();
        };
        self.target(TargetKind::Labelled(labelled.label()), |printer| {
            format!("do {{{}}} while (false);", printer.statement(statement))
        })
    }

    pub(super) fn break_to(&mut self, label: Option<Sym>) -> String {
        let Some(label) = label else {
            let mut targets = self.frame.targets.iter();
            let depth =
                targets.rposition(|it| matches!(it.kind, TargetKind::Loop | TargetKind::Switch));
            return self.jump_to("break", depth);
        };
        self.jump_to("continue", self.depth_of(label))
    }

    pub(super) fn continue_to(&mut self, label: Option<Sym>) -> String {
        let targets = self.frame.targets.iter().enumerate();
        let mut loops = targets
            .filter(|(_, target)| matches!(target.kind, TargetKind::Loop))
            .map(|(depth, _)| depth);
        let depth = match label {
            Some(label) => loops.find(|&depth| Some(depth) > self.depth_of(label)),
            None => loops.next_back(),
        };
        self.jump_to("continue", depth)
    }

    /// The jump itself, or a note of it for the end of the first `finally` block in its way.
    pub(super) fn jump(&mut self, jump: Jump) -> String {
        let first = match &jump {
            Jump::To { depth, .. } => *depth,
            Jump::Return(_) => 0,
        };
        for target in self.frame.targets[first..].iter_mut().rev() {
            let TargetKind::Finally(waiting) = &mut target.kind else {
                continue;
            };
            let name = &target.name;
            let keep = match jump {
                Jump::Return(value) => {
                    waiting.push(Jump::Return(format!("{name}value")));
                    format!("{name}value = ({value});")
                }
                other => {
                    waiting.push(other);
                    String::new()
                }
            };
            return format!("{{{keep} {name} = {}; continue {name};}}", waiting.len());
        }
        match jump {
            Jump::To { statement, .. } => statement,
            Jump::Return(value) => format!("return {value};"),
        }
    }

    /// With a `finally`, the block is only ever left at its end, and how it ended is kept in a
    /// variable. The `finally` stays one, for a generator that is closed while it waits inside.
    pub(super) fn attempt(&mut self, attempt: &Try) -> String {
        let Some(finally) = attempt.finally() else {
            return self.try_and_catch(attempt);
        };
        let name = self.fresh_name();
        self.frame.targets.push(Target {
            name: name.clone(),
            kind: TargetKind::Finally(Vec::new()),
        });
        let guarded = self.try_and_catch(attempt);
        let waiting = match self.frame.targets.pop().map(|target| target.kind) {
            Some(TargetKind::Finally(waiting)) => waiting,
            _ => Vec::new(),
        };
        let finally = self.block(finally.block());
        let mut resumed = format!("if ({name} === -1) throw {name}value;");
        for (at, jump) in waiting.into_iter().enumerate() {
            resumed += &format!(" if ({name} === {}) {}", at + 1, self.jump(jump));
        }
        format!(
            "{{let {name} = 0, {name}value; try {{{name}: do {{try {{{guarded}}} \
             catch ({name}error) {{{name} = -1; {name}value = {name}error;}}}} while (false);}} \
             finally {finally} {resumed}}}"
        )
    }

    fn try_and_catch(&mut self, attempt: &Try) -> String {
        let block = self.block(attempt.block());
        let Some(catch) = attempt.catch() else {
            return block;
        };
        let parameter = catch.parameter();
        let parameter = parameter.map_or_else(String::new, |it| format!("({})", self.binding(it)));
        format!(
            "try {block} catch {parameter} {}",
            self.block(catch.block())
        )
    }

    fn depth_of(&self, label: Sym) -> Option<usize> {
        let mut targets = self.frame.targets.iter();
        targets.rposition(|it| matches!(it.kind, TargetKind::Labelled(name) if name == label))
    }

    /// The parser has seen to it that there is a target. Without one, this would not parse again.
    fn jump_to(&mut self, keyword: &str, depth: Option<usize>) -> String {
        let Some(depth) = depth else {
            return format!("{keyword} 0;");
        };
        let statement = format!("{keyword} {};", self.frame.targets[depth].name);
        self.jump(Jump::To { depth, statement })
    }
}
