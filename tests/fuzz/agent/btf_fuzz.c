/* Any bytes as the kernel's BTF. */
#include <sys/mman.h>
#include <unistd.h>

#include "agent/bpf/kernel_layout.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("btf", 0);

	if (write(fd, data, size) == (ssize_t)size)
		kernel_layout_read(fd, &(struct kernel_layout){ 0 });
	close(fd);
	return 0;
}
