// Allocates, blocks and contends in known places, and writes each of Go's profiles as text, to NAME.txt.
// The heap's also goes to heap.pb.gz.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var kept [][]byte
var dropped []byte
var lock sync.Mutex

//go:noinline
func keep() {
	for i := 0; i < 2000; i++ {
		kept = append(kept, make([]byte, 3000))
	}
}

//go:noinline
func churn() {
	for i := 0; i < 50000; i++ {
		dropped = make([]byte, 500)
	}
}

//go:noinline
func contend(done *sync.WaitGroup) {
	for i := 0; i < 20; i++ {
		lock.Lock()
		time.Sleep(time.Millisecond)
		lock.Unlock()
	}
	done.Done()
}

//go:noinline
func idle() { select {} }

func main() {
	runtime.MemProfileRate = 16384
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(2)
	pprof.Do(context.Background(), pprof.Labels("pool", "idlers"), func(context.Context) {
		for i := 0; i < 7; i++ {
			go idle()
		}
	})
	keep()
	churn()
	var done sync.WaitGroup
	done.Add(3)
	for i := 0; i < 3; i++ {
		go contend(&done)
	}
	done.Wait()
	runtime.GC()
	for _, name := range []string{"heap", "goroutine", "threadcreate", "mutex", "block"} {
		file, _ := os.Create(name + ".txt")
		pprof.Lookup(name).WriteTo(file, 1)
		file.Close()
	}
	file, _ := os.Create("heap.pb.gz")
	pprof.WriteHeapProfile(file)
	file.Close()
}
