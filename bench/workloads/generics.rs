// Work for rustc: nested generic types and iterator chains, instantiated for many types.
use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Tree<T> {
    Leaf(T),
    Branch(Vec<Tree<T>>),
}

impl<T: Clone> Tree<T> {
    fn leaves(&self) -> Vec<T> {
        match self {
            Tree::Leaf(value) => vec![value.clone()],
            Tree::Branch(children) => children.iter().flat_map(Tree::leaves).collect(),
        }
    }
}

fn summarise<T: Clone + Debug + Ord + Hash>(values: Vec<T>) -> String {
    let tree = Tree::Branch(values.iter().cloned().map(Tree::Leaf).collect());
    let mut places: BTreeMap<T, Vec<usize>> = BTreeMap::new();
    for (place, value) in tree.leaves().into_iter().enumerate() {
        places.entry(value).or_default().push(place);
    }
    let counts: HashMap<_, _> = places.iter().map(|(value, all)| (value, all.len())).collect();
    let mut sorted: Vec<_> = counts.into_iter().filter(|(_, n)| *n > 0).collect();
    sorted.sort();
    format!("{:?} {:?}", tree, sorted)
}

macro_rules! for_types {
    ($($type:ty),*) => {$(
        let first = std::env::args().count() as $type;
        println!("{}", summarise(vec![first]));
        println!("{}", summarise(vec![(first, Some(first.to_string()))]));
    )*};
}

fn main() {
    for_types!(u8, i16, u32, i64);
}
