// Each function makes the runtime leave the goroutine's stack in another way.
package main

import (
	"runtime"
	"time"
)

func briefly(work func()) {
	for end := time.Now().Add(300 * time.Millisecond); time.Now().Before(end); {
		work()
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		time.Now()
	}
}

//go:noinline
func onSystemStack() {
	var callers [32]uintptr
	for i := 0; i < 100; i++ {
		runtime.Callers(0, callers[:])
	}
}

//go:noinline
func deepen(left int) byte {
	var local [200]byte
	if left > 0 {
		local[left%200] = deepen(left - 1)
	}
	return local[3]
}

func growStack() {
	done := make(chan byte)
	go func() { done <- deepen(2000) }()
	<-done
}

func main() {
	briefly(readClock)
	briefly(onSystemStack)
	briefly(growStack)
}
