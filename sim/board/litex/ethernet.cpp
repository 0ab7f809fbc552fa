// The wire: a socket that carries one frame in each message. A negative octet is the end of a frame.
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

static const int PATIENCE_MILLISECONDS = 200;
static const int wire = std::atoi(std::getenv("ACCEL_WIRE"));

extern "C" int ethernet_read(unsigned char patient) {
  static unsigned char frame[2048];
  static ssize_t taken, count;
  if (count == 0) {
    pollfd watched = {wire, POLLIN, 0};
    if (patient) poll(&watched, 1, PATIENCE_MILLISECONDS);
    const ssize_t found = recv(wire, frame, sizeof frame, MSG_DONTWAIT);
    if (found < 0 && (errno == EAGAIN || errno == EINTR)) return -1;
    // The socket closes when the process that made it has gone.
    if (found <= 0) _exit(0);
    count = found;
  }
  if (taken < count) return frame[taken++];
  taken = count = 0;
  return -1;
}

extern "C" void ethernet_write(int octet) {
  static std::vector<unsigned char> frame;
  if (octet >= 0) return frame.push_back(octet);
  send(wire, frame.data(), frame.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  frame.clear();
}
