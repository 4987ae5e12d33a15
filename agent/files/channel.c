#include "agent/files/channel.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

union descriptor_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

bool channel_send(int socket, struct iovec header, struct iovec body, int fd)
{
	union descriptor_message control = { .room = { 0 } };
	struct iovec parts[] = { header, body };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts) };

	if (fd >= 0) {
		control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

ssize_t channel_receive(int socket, struct iovec header, struct iovec body, int *fd, int flags)
{
	union descriptor_message control;
	struct iovec parts[] = { header, body };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = G_N_ELEMENTS(parts),
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));

	*fd = -1;
	if (got < (ssize_t)header.iov_len)
		return -1;
	if (message.msg_controllen >= CMSG_LEN(sizeof(*fd)))
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return got - (ssize_t)header.iov_len;
}
