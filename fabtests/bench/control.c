/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/control.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/program.h"

#define TEXT_SIZE 1024
/* A client may be started a little before its server. */
#define REFUSED_SECONDS 10U
#define RETRY_MICROSECONDS 100000

static const char *other(const struct control *control)
{
	return control->role == SERVER ? "client" : "server";
}

static _Noreturn void fail_alone(const struct control *control)
{
	if (control->forked)
		_exit(1);
	ft_fail("the %s has gone", other(control));
}

static void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		ft_fail("setsockopt: %s", strerror(errno));
}

/* A host that loses power closes nothing, so the kernel has to ask. */
static void keep_alive(const struct control *control)
{
	int fd = control->socket;

	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 5);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
		   (int)control->timeout * 1000);
}

static struct addrinfo *resolve(const char *host, const char *port)
{
	struct addrinfo *list, hints = { .ai_socktype = SOCK_STREAM };
	int result = getaddrinfo(host, port, &hints, &list);

	if (result)
		ft_fail("%s: %s", host, gai_strerror(result));
	return list;
}

/* Returns -1 and sets errno if it cannot. */
static int listen_at(const char *address, const char *port)
{
	struct addrinfo *at = resolve(address, port);
	int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0) {
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
		if (at->ai_family == AF_INET6)
			set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
		if (bind(fd, at->ai_addr, at->ai_addrlen) || listen(fd, 1)) {
			close(fd);
			fd = -1;
		}
	}
	freeaddrinfo(at);
	return fd;
}

void control_accept(struct control *control, const char *address,
		    const char *port)
{
	int listener = listen_at(address ? address : "::", port);

	if (listener < 0 && !address && errno == EAFNOSUPPORT)
		listener = listen_at("0.0.0.0", port);
	if (listener < 0)
		ft_fail("cannot listen at %s, port %s: %s",
			address ? address : "every address", port,
			strerror(errno));
	fprintf(stderr, "Waiting for a client on port %s\n", port);
	control->role = SERVER;
	control->socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	if (control->socket < 0)
		ft_fail("accept: %s", strerror(errno));
	close(listener);
	keep_alive(control);
}

static bool try_connect(struct control *control, const struct addrinfo *to)
{
	for (; to; to = to->ai_next) {
		control->socket = socket(to->ai_family,
					 SOCK_STREAM | SOCK_CLOEXEC, 0);
		if (control->socket < 0)
			continue;
		keep_alive(control);
		if (!connect(control->socket, to->ai_addr, to->ai_addrlen))
			return true;
		close(control->socket);
	}
	return false;
}

void control_connect(struct control *control, const char *host,
		     const char *port)
{
	unsigned int seconds = control->timeout < REFUSED_SECONDS ?
				       control->timeout :
				       REFUSED_SECONDS;
	struct addrinfo *list = resolve(host, port);
	uint64_t end = ft_now_ns() + seconds * FT_NS_PER_S;

	control->role = CLIENT;
	while (!try_connect(control, list)) {
		if (errno != ECONNREFUSED || ft_now_ns() > end)
			ft_fail("no server at %s, port %s: %s", host, port,
				strerror(errno));
		usleep(RETRY_MICROSECONDS);
	}
	freeaddrinfo(list);
}

pid_t control_fork(struct control *control)
{
	int sockets[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		ft_fail("socketpair: %s", strerror(errno));
	child = fork();
	if (child < 0)
		ft_fail("fork: %s", strerror(errno));
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	control->forked = !child;
	control->role = child ? SERVER : CLIENT;
	control->socket = sockets[control->role];
	close(sockets[!control->role]);
	return child;
}

const char *control_address(const struct control *control)
{
	static const char mapped[] = "::ffff:";
	static char text[NI_MAXHOST];
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);

	if (!control_is_split(control) ||
	    getsockname(control->socket, (struct sockaddr *)&address, &size) ||
	    address.ss_family == AF_UNIX ||
	    getnameinfo((struct sockaddr *)&address, size, text, sizeof(text),
			NULL, 0, NI_NUMERICHOST))
		return NULL;
	return strncmp(text, mapped, strlen(mapped)) ? text :
						       text + strlen(mapped);
}

static void tell(const struct control *control, const void *data, size_t size)
{
	if (send(control->socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		fail_alone(control);
}

static bool await(const struct control *control, short event, int milliseconds)
{
	struct pollfd socket = { .fd = control->socket, .events = event };
	int result;

	do
		result = poll(&socket, 1, milliseconds);
	while (result < 0 && errno == EINTR);
	return result > 0;
}

/* Waits for each piece for @milliseconds, or if that is -1, without limit. */
static void hear(const struct control *control, void *data, size_t size,
		 int milliseconds)
{
	for (size_t done = 0; done < size;) {
		ssize_t count;

		if (!await(control, POLLIN, milliseconds))
			ft_fail("the %s has not answered for %u s",
				other(control), control->timeout);
		count = recv(control->socket, (char *)data + done, size - done,
			     0);
		if (count <= 0)
			fail_alone(control);
		done += (size_t)count;
	}
}

void control_compare(const struct control *control, const char *what,
		     const char *text)
{
	char ours[TEXT_SIZE] = "", theirs[TEXT_SIZE];

	if (!control_is_split(control))
		return;
	snprintf(ours, sizeof(ours), "%s", text);
	tell(control, ours, sizeof(ours));
	hear(control, theirs, sizeof(theirs), (int)control->timeout * 1000);
	theirs[sizeof(theirs) - 1] = '\0';
	for (char *c = theirs; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	if (strcmp(ours, theirs) != 0)
		ft_fail("the %s differ: '%s' here, but '%s' at the %s", what,
			ours, theirs, other(control));
}

void control_share(const struct control *control, enum role from, void *data,
		   size_t size)
{
	if (!control_is_split(control))
		return;
	if (control->role == from)
		tell(control, data, size);
	else
		hear(control, data, size, -1);
}

bool control_agree(const struct control *control, bool condition)
{
	char holds[] = {
		[SERVER] = (char)condition, [CLIENT] = (char)condition
	};

	control_share(control, SERVER, &holds[SERVER], 1);
	control_share(control, CLIENT, &holds[CLIENT], 1);
	return holds[SERVER] && holds[CLIENT];
}

void control_arrive(const struct control *control)
{
	if (control_is_split(control))
		tell(control, "", 1);
}

bool control_other_arrived(const struct control *control)
{
	char byte;

	if (!control_is_split(control))
		return true;
	if (!await(control, POLLIN, 0))
		return false;
	hear(control, &byte, 1, -1);
	return true;
}

void control_check(const struct control *control)
{
	if (control_is_split(control) && await(control, POLLRDHUP, 0))
		fail_alone(control);
}
