// Writes a CPU profile and a heap profile of itself, with Go's own profiler.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte

func mix(x uint64) uint64 { return x*6364136223846793005 + x>>7 }

//go:noinline
func spin(rounds int) (x uint64) {
	for i := 0; i < rounds; i++ {
		x = mix(x + uint64(i))
	}
	return x
}

func create(path string) *os.File {
	file, err := os.Create(path)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	pprof.StartCPUProfile(create(os.Args[1]))
	kept = append(kept, make([]byte, 8<<20+spin(300000000)%2))
	pprof.StopCPUProfile()
	runtime.GC()
	pprof.WriteHeapProfile(create(os.Args[2]))
}
