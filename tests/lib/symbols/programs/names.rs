struct Parser(usize);

impl Parser {
    #[inline(never)]
    fn hot(&mut self, n: usize) { // line: hot
        self.0 += n;
    }
}

fn main() {
    let mut parser = Parser(0);
    parser.hot(std::env::args().count());
    std::process::exit(parser.0 as i32);
}
