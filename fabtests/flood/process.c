/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "flood/process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/program.h"

static void tell(const struct process *process, const void *data, size_t size)
{
	if (send(process->socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		ft_fail("the other process has gone");
}

static void hear(const struct process *process, void *data, size_t size)
{
	if (recv(process->socket, data, size, MSG_WAITALL) != (ssize_t)size)
		ft_fail("the other process has gone");
}

void process_signal(const struct process *process)
{
	tell(process, "", 1);
}

void process_sleep(const struct process *process)
{
	char byte;

	hear(process, &byte, 1);
}

bool process_signalled(const struct process *process)
{
	struct pollfd socket = { .fd = process->socket, .events = POLLIN };

	if (poll(&socket, 1, 0) != 1)
		return false;
	process_sleep(process);
	return true;
}

static void meet(struct process *process,
		 const struct ft_endpoint_options *options)
{
	struct ft_name name;

	ft_endpoint_open(&process->endpoint, options);
	name = ft_endpoint_name(&process->endpoint);
	tell(process, &name, sizeof(name));
	hear(process, &name, sizeof(name));
	process->peer = ft_endpoint_add_peer(&process->endpoint, &name);
	/* Starting together makes the two connects cross. */
	process_signal(process);
	process_sleep(process);
}

/* A failure leaves the other process waiting in vain, so it is ended too. */
static bool reap(const pid_t children[2])
{
	for (int left = 2; left > 0; left--) {
		int status;
		pid_t child = wait(&status);

		if (child < 0)
			ft_fail("wait: %s", strerror(errno));
		if (!status)
			continue;
		if (WIFSIGNALED(status))
			fprintf(stderr, "%s: process %d: %s\n",
				program_invocation_short_name,
				child == children[1],
				strsignal(WTERMSIG(status)));
		if (left == 2) {
			kill(children[child == children[0]], SIGKILL);
			wait(NULL);
		}
		return false;
	}
	return true;
}

bool process_run_pair(const struct ft_endpoint_options *options,
		      void (*body)(struct process *, const void *),
		      const void *argument)
{
	pid_t children[2];
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
		ft_fail("socketpair: %s", strerror(errno));
	for (unsigned int side = 0; side < 2; side++) {
		struct process process = { .side = side,
					   .socket = sockets[side] };

		children[side] = fork();
		if (children[side] < 0)
			ft_fail("fork: %s", strerror(errno));
		if (children[side])
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(sockets[!side]);
		meet(&process, options);
		body(&process, argument);
		exit(0);
	}
	close(sockets[0]);
	close(sockets[1]);
	return reap(children);
}
