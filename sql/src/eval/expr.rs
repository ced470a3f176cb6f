//! Expressions whose names and types are resolved.

use std::collections::HashSet;
use std::sync::Arc;

use connector_core::DataType;
use connector_core::arrow::array::{ArrayRef, new_null_array};
use connector_core::cast::Cast;

use crate::functions::Bound;

/// A column that expressions can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    /// The column at this place in the source's schema.
    Input(usize),
    /// One that a step made.
    Made(usize),
}

#[derive(Clone)]
pub(crate) struct Expr {
    pub node: Arc<Node>,
    pub data_type: DataType,
    /// How deep evaluating it recurses.
    pub height: usize,
}

pub(crate) enum Node {
    /// An array of one value.
    Constant(ArrayRef),
    Slot(Slot),
    Watermark,
    Call {
        name: String,
        function: Bound,
        arguments: Vec<Expr>,
    },
    Cast {
        cast: Cast,
        or_null: bool,
        operand: Expr,
    },
    /// Each condition and its result, then the result for all other rows.
    Case(Vec<Expr>),
    Coalesce(Vec<Expr>),
    /// `OR` if `decisive` is true, else `AND`.
    Logic {
        decisive: bool,
        operands: Vec<Expr>,
    },
}

impl Node {
    pub fn children(&self) -> &[Expr] {
        match self {
            Self::Constant(_) | Self::Slot(_) | Self::Watermark => &[],
            Self::Cast { operand, .. } => std::slice::from_ref(operand),
            Self::Call { arguments: children, .. }
            | Self::Case(children)
            | Self::Coalesce(children)
            | Self::Logic { operands: children, .. } => children,
        }
    }
}

impl Expr {
    pub fn new(node: Node, data_type: DataType) -> Self {
        let height = node.children().iter().map(|child| child.height + 1).max().unwrap_or(0);
        Self { node: node.into(), data_type, height }
    }

    pub fn slot(slot: Slot, data_type: DataType) -> Self {
        Self::new(Node::Slot(slot), data_type)
    }

    pub fn null(data_type: DataType) -> Self {
        Self::new(Node::Constant(new_null_array(&data_type.to_arrow(), 1)), data_type)
    }

    pub fn constant(&self) -> Option<&ArrayRef> {
        match &*self.node {
            Node::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_slot(&self) -> Option<Slot> {
        match *self.node {
            Node::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    /// Adds the slots that it reads to `slots`.
    pub fn reads(&self, slots: &mut HashSet<Slot>) {
        slots.extend(self.as_slot());
        self.node.children().iter().for_each(|child| child.reads(slots));
    }

    pub fn reads_watermark(&self) -> bool {
        matches!(*self.node, Node::Watermark)
            || self.node.children().iter().any(Self::reads_watermark)
    }
}
