/* grant MASK COMMAND...: runs it as nobody, with those ambient capabilities, as systemd would. */
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	unsigned long mask = strtoul(argv[1], NULL, 0);
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[] = { { mask, mask, mask },
						 { mask >> 32, mask >> 32, mask >> 32 } };

	if (prctl(PR_SET_KEEPCAPS, 1) || setuid(NOBODY) || syscall(SYS_capset, &header, sets))
		return 1;
	for (unsigned bit = 0; bit < 64; bit++)
		if (mask >> bit & 1 && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, bit, 0, 0))
			return 1;
	execvp(argv[2], argv + 2);
	return 127;
}
