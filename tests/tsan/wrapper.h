/* tests/tsan/build.mk gives the linker a --wrap for each WRAPPER. */
#pragma once

/* Declares both the real function and its wrapper, and begins the wrapper's definition. */
#define WRAPPER(type, name, ...)                                                                   \
	type __real_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__);                                                           \
	type __wrap_##name(__VA_ARGS__)
