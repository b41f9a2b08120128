#include "kernel-interface/broker/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} Rights;

bool channel_pair(int fds[2]) {
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) == 0;
}

bool channel_send(int channel, const void *message, size_t size, int fd) {
    struct iovec part = {(void *)message, size};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    Rights rights = {.space = {0}};
    if (fd >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof fd);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
        packet.msg_control = &rights;
        packet.msg_controllen = sizeof rights;
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &packet, MSG_NOSIGNAL)) == (ssize_t)size;
}

ssize_t channel_receive(int channel, void *message, size_t capacity, int *fd) {
    struct iovec part = {message, capacity};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    Rights rights;
    if (fd) {
        *fd = -1;
        packet.msg_control = &rights;
        packet.msg_controllen = CMSG_LEN(sizeof *fd);
    }
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel, &packet, MSG_CMSG_CLOEXEC));
    if (size > 0 && fd && packet.msg_controllen >= CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(&rights.header), sizeof *fd);
    /* The kernel drops the descriptor if the receiver is at its limit of open files. */
    if (size > 0 && fd && *fd < 0 && (packet.msg_flags & MSG_CTRUNC)) {
        errno = EMFILE;
        return -1;
    }
    return size;
}
