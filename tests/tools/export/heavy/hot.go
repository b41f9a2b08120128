// One hot call of a function that is too large to inline without a profile, and one hot call
// through an interface. It imports nothing, so the compiler can be run on it alone.
package main

type shape interface{ area(n int) int }
type square struct{ side int }
type circle struct{ radius int }

func (s *square) area(n int) int {
	for i := 0; i < 40; i++ {
		n = n*s.side + i
	}
	return n
}

func (c *circle) area(n int) int { return n * c.radius }

func large(n int) int {
	for i := 0; i < 5; i++ {
		n = n*3 + n>>1 ^ n>>2 + n>>3 ^ n>>4 + n>>5 ^ n>>6 + n>>7 ^ n>>8
		n = n*5 + n>>1 ^ n>>2 + n>>3 ^ n>>4 + n>>5 ^ n>>6 + n>>7 ^ n>>8
		n = n*7 + n>>1 ^ n>>2 + n>>3 ^ n>>4 + n>>5 ^ n>>6 + n>>7 ^ n>>8
	}
	return n
}

func inlined(n int) int {
	n++
	return large(n) // hot call
}

var shapes = []shape{&square{3}, &circle{2}}
var sink int

func main() {
	sink = large(sink) // cold call
	for i := 0; i < 3000000; i++ {
		sink = inlined(sink)
		sink = shapes[0].area(sink) // hot interface
	}
}
