// Burns CPU time in a function with no frame, in the runtime's assembly, and on the system stack.
package main

import "runtime"

var from, to = make([]byte, 1<<16), make([]byte, 1<<16)
var callers = make([]uintptr, 16)
var sum int

//go:noinline
func leaf(value int) int {
	for turn := 0; turn < 1000000; turn++ {
		value = value*31 + turn
	}
	return value
}

//go:noinline
func adder() {
	sum += leaf(sum)
}

//go:noinline
func copier() {
	for turn := 0; turn < 500; turn++ {
		copy(to, from)
	}
}

//go:noinline
func asker() {
	for turn := 0; turn < 2000; turn++ {
		runtime.Callers(0, callers)
	}
}

var inC = func() {}

func main() {
	for turn := 0; turn < 80; turn++ {
		adder()
		copier()
		asker()
		inC()
	}
}
