// Burns CPU in a method.
package main

type Grid struct{ cell uint64 }

//go:noinline
func (grid *Grid) Fill() {
	for i := 0; i < 200000000; i++ {
		grid.cell *= 12345
	}
}

func main() {
	(&Grid{1}).Fill()
}
