#include "agent/perf/libpfm.h"

#include <dlfcn.h>

#define FIND(name) &&(library->name = dlsym(handle, "pfm_" #name))

bool libpfm_load(struct libpfm *library, GError **error)
{
	void *handle = dlopen("libpfm.so.4", RTLD_NOW);

	if (handle LIBPFM_FUNCTIONS(FIND))
		return true;
	return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
			  "cannot load libpfm4, which has the vendors' event names: %s\n"
			  "  install the package libpfm4",
			  dlerror());
}
