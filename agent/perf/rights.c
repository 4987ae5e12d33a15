#include "agent/perf/rights.h"

#include <sys/syscall.h>
#include <unistd.h>

struct rights {
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
};

static bool exchange(long call, struct rights *rights)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return syscall(call, &header, rights->sets) == 0;
}

bool rights_has(unsigned capability)
{
	struct rights rights = { 0 };

	return exchange(SYS_capget, &rights) &&
	       rights.sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

void rights_shed_unless_needed(unsigned capability, unsigned (*abilities)(void))
{
	struct rights given = { 0 };

	if (!rights_has(capability) || !exchange(SYS_capget, &given))
		return;

	struct rights fewer = given;
	struct __user_cap_data_struct *set = &fewer.sets[CAP_TO_INDEX(capability)];
	unsigned with = abilities();

	set->effective &= ~CAP_TO_MASK(capability);
	if (!exchange(SYS_capset, &fewer))
		return;
	set->permitted &= ~CAP_TO_MASK(capability);
	set->inheritable &= ~CAP_TO_MASK(capability);
	exchange(SYS_capset, abilities() == with ? &fewer : &given);
}
