/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "shm/cm.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"

/* Each may make system calls, and the data path wants the lock. */
#define EVENTS_PER_RUN 16
/* Linux lowers it to net.core.somaxconn. */
#define BACKLOG 65535

struct accepted {
	struct rs_shm_watch watch;
	struct rs_list link;
	struct rs_shm_cm *cm;
	pid_t pid;
};

void rs_shm_cm_explain(const struct rs_shm_cm *cm, int err)
{
	if (cm->has_fallback)
		rs_info("a peer on this node has to use the device (%s)\n",
			strerror(-err));
	else
		rs_alert(
			"cannot connect through shared memory (%s): each peer takes a descriptor and 256 KiB of address space; see \"ulimit -n\", -v and -f\n",
			strerror(-err));
}

void rs_shm_cm_compose(struct rs_shm_cm_message *message,
		       enum rs_shm_cm_type type, struct rs_private_data data)
{
	memset(message, 0, sizeof(*message));
	message->magic = RS_SHM_MAGIC;
	message->shm_version = RS_SHM_VERSION;
	message->wire_version = RS_WIRE_VERSION;
	message->type = (uint8_t)type;
	message->data_len = (uint8_t)data.len;
	if (data.len)
		memcpy(message->data, data.bytes, data.len);
}

int rs_shm_cm_receive(int fd, struct rs_shm_cm_message *message,
		      int fds[RS_SHM_MAX_FDS])
{
	ssize_t len;

	memset(message, 0, sizeof(*message));
	len = rs_shm_socket_receive(fd, message, sizeof(*message), fds);
	if (len < 0)
		return (int)len;
	if (message->magic != RS_SHM_MAGIC)
		return -EPROTO;
	if (message->shm_version != RS_SHM_VERSION ||
	    message->wire_version != RS_WIRE_VERSION)
		return -EPROTONOSUPPORT;
	if (len != sizeof(*message) || message->bit >= RS_SHM_BITS ||
	    message->data_len > sizeof(message->data))
		return -EPROTO;
	return 0;
}

void rs_shm_cm_reject(int fd, enum rs_reject_reason reason,
		      struct rs_private_data data)
{
	struct rs_shm_cm_message message;

	rs_shm_cm_compose(&message, RS_SHM_REJ, data);
	message.reason = (uint8_t)reason;
	rs_shm_socket_send(fd, &message, sizeof(message), NULL, 0);
	rs_shm_socket_close(fd);
}

static int control(struct rs_shm_cm *cm, int op, struct rs_shm_watch *watch,
		   int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	return epoll_ctl(cm->epoll_fd, op, fd, &event) ? -errno : 0;
}

int rs_shm_cm_watch(struct rs_shm_cm *cm, struct rs_shm_watch *watch, int fd)
{
	int err = control(cm, EPOLL_CTL_ADD, watch, fd, EPOLLIN);

	if (err)
		rs_shm_socket_close(fd);
	else
		watch->fd = fd;
	return err;
}

/* Closing alone would not do, while a child that is being forked has a copy. */
static int unwatch(struct rs_shm_cm *cm, struct rs_shm_watch *watch)
{
	int fd = watch->fd;

	if (fd >= 0)
		epoll_ctl(cm->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	watch->fd = -1;
	return fd;
}

void rs_shm_cm_drop(struct rs_shm_cm *cm, struct rs_shm_watch *watch)
{
	rs_shm_socket_close(unwatch(cm, watch));
}

/* One event at a time, since each handler may free the watches of others. */
void rs_shm_cm_poll(struct rs_shm_cm *cm)
{
	struct epoll_event event;

	for (int i = 0;
	     i < EVENTS_PER_RUN && epoll_wait(cm->epoll_fd, &event, 1, 0) > 0;
	     i++) {
		struct rs_shm_watch *watch = event.data.ptr;

		watch->on_input(watch);
	}
}

/* Returns the socket. */
static int forget(struct accepted *accepted)
{
	int fd = unwatch(accepted->cm, &accepted->watch);

	rs_list_unlink(&accepted->link);
	free(accepted);
	return fd;
}

static bool is_name(union rs_addr *name)
{
	const union rs_addr given = *name;

	return !rs_addr_set(name, &given, sizeof(given)) && rs_addr_port(name);
}

static enum rs_reject_reason take_req(struct rs_shm_cm *cm,
				      struct rs_shm_req *req, int err)
{
	struct rs_shm_cm_message *message = &req->message;

	/* A requester that has hung up may since have connected anew. */
	if (rs_shm_socket_is_hung_up(req->fd))
		return RS_REJECT_STALE;
	if (err || message->type != RS_SHM_REQ || !is_name(&message->from) ||
	    !is_name(&message->to)) {
		rs_warn("refused process %d, which does not speak rdmastor's wire version %u with shared memory version %u\n",
			req->pid, RS_WIRE_VERSION, RS_SHM_VERSION);
		return RS_REJECT_VERSION;
	}
	if (cm->has_fallback && rs_shm_socket_is_scarce(req->fd)) {
		rs_shm_cm_explain(cm, -EMFILE);
		return RS_REJECT_RESOURCES;
	}
	return cm->on_request(cm, req);
}

static void on_req(struct rs_shm_watch *watch)
{
	struct accepted *accepted = rs_container_of(watch, struct accepted,
						    watch);
	struct rs_shm_req req = { .pid = accepted->pid };
	struct rs_shm_cm *cm = accepted->cm;
	enum rs_reject_reason reason;
	int fds[RS_SHM_MAX_FDS];
	int err = rs_shm_cm_receive(watch->fd, &req.message, fds);

	if (err == -EAGAIN)
		return;
	for (size_t i = 0; i < RS_SHM_MAX_FDS; i++)
		rs_shm_socket_close(fds[i]);
	req.fd = forget(accepted);
	reason = take_req(cm, &req, err);
	if (reason)
		rs_shm_cm_reject(req.fd, reason, RS_NO_DATA);
}

static void await_req(struct rs_shm_cm *cm, int fd)
{
	struct accepted *accepted = calloc(1, sizeof(*accepted));

	if (!accepted || rs_shm_socket_check_peer(fd, &accepted->pid)) {
		rs_shm_socket_close(fd);
	} else if (!rs_shm_cm_watch(cm, &accepted->watch, fd)) {
		accepted->watch.on_input = on_req;
		accepted->cm = cm;
		rs_list_append(&cm->accepted, &accepted->link);
		return;
	}
	free(accepted);
}

/* Edge-triggered, or a caller that cannot be accepted would have us spin. */
static void on_callers(struct rs_shm_watch *watch)
{
	struct rs_shm_cm *cm = rs_container_of(watch, struct rs_shm_cm,
					       listener);
	int fd = 0;

	for (int i = 0; i < EVENTS_PER_RUN && fd >= 0; i++) {
		fd = rs_shm_socket_accept(watch->fd);
		if (fd >= 0)
			await_req(cm, fd);
	}
	/* Changing its events reports the callers that are left. */
	if (fd >= 0)
		control(cm, EPOLL_CTL_MOD, watch, watch->fd, EPOLLIN | EPOLLET);
	else if (fd != -EAGAIN)
		rs_shm_cm_explain(cm, fd);
}

int rs_shm_cm_open(struct rs_shm_cm *cm)
{
	cm->listener = (struct rs_shm_watch){ -1, on_callers };
	rs_list_init(&cm->accepted);
	cm->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return cm->epoll_fd < 0 ? -errno : 0;
}

void rs_shm_cm_close(struct rs_shm_cm *cm)
{
	struct accepted *accepted;

	rs_shm_cm_drop(cm, &cm->listener);
	rs_list_for_each_safe(accepted, &cm->accepted, struct accepted, link)
		rs_shm_socket_close(forget(accepted));
	if (cm->epoll_fd >= 0)
		close(cm->epoll_fd);
}

int rs_shm_cm_bind(struct rs_shm_cm *cm, const char *space, union rs_addr *name)
{
	int fd = rs_shm_socket_create();
	int err = fd < 0 ? fd : rs_shm_socket_bind(fd, space, name);

	/* If rdma_cm has the new name, the old is no longer ours either. */
	if (!err || cm->has_fallback)
		rs_shm_cm_drop(cm, &cm->listener);
	if (!err) {
		cm->listener.fd = fd;
		return 0;
	}
	rs_shm_socket_close(fd);
	if (cm->has_fallback)
		rs_warn("%s cannot be reached through shared memory (%s)\n",
			rs_addr_format(name).text, strerror(-err));
	return err;
}

int rs_shm_cm_listen(struct rs_shm_cm *cm)
{
	int fd = cm->listener.fd, err;

	if (fd < 0)
		return 0;
	if (listen(fd, BACKLOG))
		return -errno;
	err = control(cm, EPOLL_CTL_ADD, &cm->listener, fd, EPOLLIN | EPOLLET);
	return err == -EEXIST ? 0 : err;
}
