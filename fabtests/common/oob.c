/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/harness.h"

struct ft_oob ft_oob = { .socket = -1 };

static void take_role(enum ft_role role, int sockets[2], const char *peer)
{
	ft_oob = (struct ft_oob){ sockets[role], role, peer };
	close(sockets[!role]);
}

pid_t ft_oob_fork(void)
{
	int sockets[2];
	pid_t child;

	FT_SYS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets));
	child = ft_fork();
	if (child)
		take_role(FT_SERVER, sockets, "client");
	else
		take_role(FT_CLIENT, sockets, NULL);
	return child;
}

bool ft_run_pair(void (*body)(void))
{
	int sockets[2], status = 0, left = 2;
	pid_t children[2], ended = 0;

	FT_SYS(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets));
	for (enum ft_role role = FT_SERVER; role <= FT_CLIENT; role++) {
		children[role] = ft_fork();
		if (children[role])
			continue;
		take_role(role, sockets, "other process");
		body();
		exit(0);
	}
	close(sockets[0]);
	close(sockets[1]);

	for (; left && !status; left--)
		ended = FT_SYS(wait(&status));
	if (WIFSIGNALED(status))
		ft_warn("process %d: %s", ended == children[1],
			strsignal(WTERMSIG(status)));
	/* A failure leaves the other process waiting in vain. */
	if (left) {
		kill(children[ended == children[0]], SIGKILL);
		wait(NULL);
	}
	return !status;
}

static _Noreturn void peer_has_gone(void)
{
	if (!ft_oob.peer)
		_exit(1);
	ft_fail("the %s has gone", ft_oob.peer);
}

static void oob_send(const void *data, size_t size)
{
	if (send(ft_oob.socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		peer_has_gone();
}

static bool await(short event, int milliseconds)
{
	struct pollfd socket = { .fd = ft_oob.socket, .events = event };

	return TEMP_FAILURE_RETRY(poll(&socket, 1, milliseconds)) > 0;
}

void ft_oob_receive(void *data, size_t size, size_t seconds)
{
	for (size_t done = 0; done < size;) {
		ssize_t count;

		ft_expect(await(POLLIN, seconds ? (int)seconds * 1000 : -1),
			  "the %s has not answered for %zu s", ft_oob.peer,
			  seconds);
		count = read(ft_oob.socket, (char *)data + done, size - done);
		if (count <= 0)
			peer_has_gone();
		done += (size_t)count;
	}
}

void ft_oob_exchange(void *data, size_t size, size_t seconds)
{
	if (!ft_has_peer())
		return;
	oob_send(data, size);
	ft_oob_receive(data, size, seconds);
}

void ft_oob_share(enum ft_role from, void *data, size_t size)
{
	if (!ft_plays(from))
		ft_oob_receive(data, size, 0);
	else if (ft_has_peer())
		oob_send(data, size);
}

bool ft_oob_agree(bool condition)
{
	char theirs = (char)condition;

	ft_oob_exchange(&theirs, 1, 0);
	return condition && theirs;
}

void ft_oob_barrier(void)
{
	ft_oob_agree(true);
}

void ft_oob_signal(void)
{
	if (ft_has_peer())
		oob_send("", 1);
}

bool ft_oob_signalled(void)
{
	char byte;

	if (!ft_has_peer())
		return true;
	if (!await(POLLIN, 0))
		return false;
	ft_oob_receive(&byte, 1, 0);
	return true;
}

void ft_oob_check(void)
{
	if (ft_has_peer() && await(POLLRDHUP, 0))
		peer_has_gone();
}
