/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The Unix sockets over which peers on a node meet, pass their memory, and wake
 * each other. Their names are abstract: nothing is left behind, and they are
 * seen in just the network namespace in which an endpoint's address is unique.
 *
 * None blocks. A forked child closes them all, so that a hang-up always tells
 * of a process's death, and its names are free for its successor.
 */
#ifndef RS_SHM_SOCKET_H
#define RS_SHM_SOCKET_H

#include <sys/types.h>

#include "base/addr.h"

/* Each has its own ports. A socket is called rdmastor/UID/SPACE/ADDRESS. */
#define RS_SHM_RDM_SPACE "rdm"
#define RS_SHM_MSG_SPACE "msg"
#define RS_SHM_CLIENT_SPACE "client"

#define RS_SHM_MAX_FDS 2

/* These two return a descriptor, or an error. */
int rs_shm_socket_create(void);
/* With no descriptor left, it hangs up on the caller if it can. */
int rs_shm_socket_accept(int listener);
/* Also accepts a negative @fd. */
void rs_shm_socket_close(int fd);
/* Whether @fd is in the last quarter of those that the process may have. */
bool rs_shm_socket_is_scarce(int fd);

/* Writes back a free port if @name has none. */
int rs_shm_socket_bind(int fd, const char *space, union rs_addr *name);
int rs_shm_socket_connect(int fd, const char *space, const union rs_addr *name);
/*
 * Fails with -EACCES if the other end is another user's. *@pid is zero for one
 * in a PID namespace that we cannot see.
 */
int rs_shm_socket_check_peer(int fd, pid_t *pid);
bool rs_shm_socket_is_hung_up(int fd);

int rs_shm_socket_send(int fd, const void *bytes, size_t len, const int *fds,
		       size_t count);
/*
 * Returns a message's whole length, or an error: -ECONNRESET after a hang-up.
 * Those of @fds that did not come are negative.
 */
ssize_t rs_shm_socket_receive(int fd, void *bytes, size_t len,
			      int fds[RS_SHM_MAX_FDS]);

#endif
