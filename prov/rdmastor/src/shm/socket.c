/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "shm/socket.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/os.h"

/* Linux's range of ephemeral ports. */
#define FIRST_PORT 32768U
#define PORTS (61000U - FIRST_PORT)

/* What a user namespace shows for every user that it has not mapped. */
#define OVERFLOW_UID 65534

#define TRACKED_FDS (1U << 20)

/* A bit for each open socket. Untouched, these take no memory. */
static _Atomic uint64_t open_fds[TRACKED_FDS / 64];
/* Closed for a moment to make room, when there is no other descriptor. */
static atomic_int spare_fd = -1;

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(RS_SHM_MAX_FDS * sizeof(int))];
};

static void close_in_child(void)
{
	for (size_t i = 0; i < RS_ARRAY_SIZE(open_fds); i++)
		while (open_fds[i])
			rs_shm_socket_close((int)i * 64 +
					    __builtin_ctzll(open_fds[i]));
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, close_in_child);
}

static int track(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (fd < 0)
		return -errno;
	pthread_once(&once, watch_forks);
	if ((unsigned int)fd < TRACKED_FDS)
		open_fds[fd / 64] |= UINT64_C(1) << fd % 64;
	return fd;
}

void rs_shm_socket_close(int fd)
{
	if (fd < 0)
		return;
	if ((unsigned int)fd < TRACKED_FDS)
		open_fds[fd / 64] &= ~(UINT64_C(1) << fd % 64);
	close(fd);
}

static void renew_spare(void)
{
	int fd = spare_fd < 0 ? eventfd(0, EFD_CLOEXEC) : -1;

	if (fd >= 0 && (fd = atomic_exchange(&spare_fd, fd)) >= 0)
		close(fd);
}

int rs_shm_socket_create(void)
{
	renew_spare();
	return track(socket(AF_UNIX,
			    SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

static int accept_one(int listener)
{
	return track(
		accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

int rs_shm_socket_accept(int listener)
{
	int fd = accept_one(listener), spare, caller;

	if (fd != -EMFILE || (spare = atomic_exchange(&spare_fd, -1)) < 0)
		return fd;
	close(spare);
	while ((caller = accept_one(listener)) >= 0)
		rs_shm_socket_close(caller);
	renew_spare();
	return fd;
}

bool rs_shm_socket_is_scarce(int fd)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_NOFILE, &limit) &&
	       (rlim_t)fd >= limit.rlim_cur - limit.rlim_cur / 4;
}

static socklen_t make_name(struct sockaddr_un *to, const char *space,
			   const union rs_addr *name)
{
	*to = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return (socklen_t)offsetof(struct sockaddr_un, sun_path[1]) +
	       (socklen_t)snprintf(to->sun_path + 1, sizeof(to->sun_path) - 1,
				   "rdmastor/%u/%s/%s", geteuid(), space,
				   rs_addr_format(name).text);
}

static int bind_to(int fd, const char *space, const union rs_addr *name)
{
	struct sockaddr_un path;
	socklen_t len = make_name(&path, space, name);

	return bind(fd, (struct sockaddr *)&path, len) ? -errno : 0;
}

int rs_shm_socket_bind(int fd, const char *space, union rs_addr *name)
{
	uint64_t first = rs_random() % PORTS;
	union rs_addr trial = *name;
	int err = -EADDRINUSE;

	if (rs_addr_port(name))
		return bind_to(fd, space, name);
	for (size_t i = 0; i < PORTS && err == -EADDRINUSE; i++) {
		rs_addr_set_port(&trial,
				 (uint16_t)(FIRST_PORT + (first + i) % PORTS));
		err = bind_to(fd, space, &trial);
	}
	if (!err)
		*name = trial;
	return err;
}

int rs_shm_socket_connect(int fd, const char *space, const union rs_addr *name)
{
	struct sockaddr_un path;
	socklen_t len = make_name(&path, space, name);

	return connect(fd, (struct sockaddr *)&path, len) ? -errno : 0;
}

int rs_shm_socket_check_peer(int fd, pid_t *pid)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len))
		return -errno;
	*pid = peer.pid;
	if (peer.uid != geteuid() ||
	    (peer.uid == OVERFLOW_UID && !rs_in_initial_user_namespace()))
		return -EACCES;
	return 0;
}

bool rs_shm_socket_is_hung_up(int fd)
{
	struct pollfd watched = { .fd = fd, .events = POLLRDHUP };

	return poll(&watched, 1, 0) > 0;
}

int rs_shm_socket_send(int fd, const void *bytes, size_t len, const int *fds,
		       size_t count)
{
	struct iovec iov = { (void *)bytes, len };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };
	union control control = { .bytes = { 0 } };

	if (count) {
		control.header.cmsg_len = CMSG_LEN(count * sizeof(*fds));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, count * sizeof(*fds));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(count * sizeof(*fds));
	}
	if (sendmsg(fd, &message, MSG_NOSIGNAL) >= 0)
		return 0;
	return errno == EPIPE ? -ECONNRESET : -errno;
}

ssize_t rs_shm_socket_receive(int fd, void *bytes, size_t len,
			      int fds[RS_SHM_MAX_FDS])
{
	struct iovec iov = { bytes, len };
	union control control;
	struct msghdr message = { .msg_iov = &iov,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t got = recvmsg(fd, &message, MSG_TRUNC | MSG_CMSG_CLOEXEC);
	const struct cmsghdr *rights = got < 0 ? NULL : CMSG_FIRSTHDR(&message);

	for (size_t i = 0; i < RS_SHM_MAX_FDS; i++)
		fds[i] = -1;
	if (rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
	if (got < 0)
		return -errno;
	return got ? got : -ECONNRESET;
}
