// Makes stacks.go call C too.
package main

// __attribute__((noinline)) void in_c(void) { for (volatile int turn = 0; turn < 1000000; turn++); }
import "C"

//go:noinline
func crosser() {
	C.in_c()
}

func init() {
	inC = crosser
}
