// Runs until it is killed. Its hot call is of a function that the compiler inlines only if a
// profile says so. It imports nothing, so that any release compiles it with no library built.
package main

var sink uint64

func rotate(x uint64, by uint) uint64 {
	return x<<by | x>>(64-by)
}

func mix(x uint64) uint64 {
	return rotate(x*6364136223846793005, 23) ^ x
}

func score(x uint64) uint64 {
	for i := uint64(0); i < 200; i++ {
		x = mix(mix(mix(mix(mix(mix(x + i)))))) // the hot line
	}
	return mix(x+1) ^ mix(x+2) ^ mix(x+3)
}

//go:noinline
func handle(request uint64) {
	if request == 0 {
		sink += score(1) // the cold call
	}
	sink += score(request) // the hot call
}

func main() {
	for request := uint64(1); ; request++ {
		handle(request)
	}
}
