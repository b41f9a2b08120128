// Burns about a second of CPU time.
package main

import "os"

//go:noinline
func innerLoop(value int) int {
	for turn := 0; turn < 200000; turn++ {
		value = value*31 + turn
	}
	return value
}

//go:noinline
func outerLoop() int {
	value := 1
	for turn := 0; turn < 5000; turn++ {
		value = innerLoop(value)
	}
	return value
}

func main() {
	if outerLoop() == 0 {
		os.Exit(1)
	}
}
