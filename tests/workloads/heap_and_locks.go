// Allocates, keeps some of it, contends for a lock and leaves goroutines waiting. Then it writes
// Go's own heap, mutex and goroutine profiles into the folder that it is given.
package main

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var kept [][]byte
var dropped []byte
var lock sync.Mutex

//go:noinline
func keep() { kept = append(kept, make([]byte, 1<<16)) }

//go:noinline
func drop() { dropped = make([]byte, 1<<18) }

//go:noinline
func contend(done *sync.WaitGroup) {
	lock.Lock()
	time.Sleep(2 * time.Millisecond)
	lock.Unlock()
	done.Done()
}

func main() {
	runtime.MemProfileRate = 4096
	runtime.SetMutexProfileFraction(1)
	var done sync.WaitGroup
	for i := 0; i < 20; i++ {
		keep()
		drop()
		done.Add(1)
		go contend(&done)
		go time.Sleep(time.Hour)
	}
	done.Wait()
	runtime.GC()
	for _, name := range []string{"heap", "mutex", "goroutine"} {
		file, err := os.Create(filepath.Join(os.Args[1], name))
		if err == nil {
			err = pprof.Lookup(name).WriteTo(file, 0)
		}
		if err != nil {
			panic(err)
		}
	}
}
