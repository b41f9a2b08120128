// Burns CPU in a method.
struct Grid(u64);

impl Grid {
    #[inline(never)]
    fn fill(&mut self) {
        let mut turn = 0;
        while turn < 100_000_000 {
            self.0 = self.0 * 12345 ^ turn;
            turn += 1;
        }
    }
}

fn main() {
    let mut grid = Grid(std::process::id().into());
    grid.fill();
    assert!(grid.0 != 1);
}
