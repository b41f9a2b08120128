package main

import "os"

type Parser struct{ sum int }

//go:noinline
func (p *Parser) Hot(n int) { // line: hot
	for i := 0; i < n; i++ {
		p.sum += i
	}
}

//go:noinline
func same[T any](value T) T { return value }

func main() {
	p := &Parser{}
	p.Hot(same(len(os.Args)))
	os.Exit(p.sum)
}
