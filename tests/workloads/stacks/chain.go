// A goroutine runs worker, outer, inner and leaf. Then main goes deeper than a stack copy.
package main

var sink uint64

//go:noinline
func leaf() {
	for i := 0; i < 20; i++ {
		sink = sink*sink + 1
	}
}

//go:noinline
func inner() {
	for i := 0; i < 2000000; i++ {
		leaf()
	}
}

//go:noinline
func outer() {
	inner()
}

//go:noinline
func worker(done chan bool) {
	outer()
	done <- true
}

//go:noinline
func recurse(depth int) byte {
	var local [4096]byte
	local[sink%4096] = 1
	if depth > 1 {
		return recurse(depth-1) + local[depth]
	}
	inner()
	return local[depth]
}

func main() {
	done := make(chan bool)
	go worker(done)
	<-done
	recurse(40)
}
