// The engine with a clock, a memory and a register master, so that cocotb can sleep through a run.
module bench;
  localparam int PORT_BITS = `PORT_BITS, CREDIT = `CREDIT, BURSTS = `BURSTS, ACTIVITIES = `ACTIVITIES;
  localparam longint MEMORY_BYTES = `MEMORY_BYTES;

  import "DPI-C" function int unsigned memory_read(input longint unsigned address);
  import "DPI-C" function void memory_write(input longint unsigned address, input int unsigned data, input int unsigned strobes);

  localparam int BYTES = PORT_BITS / 8;
  localparam logic [1:0] OKAY = 0, DECODE_ERROR = 3;

  logic aclk = 0, aresetn = 0;
  always #5 aclk = ~aclk;

  longint cycle = 0;
  always @(posedge aclk) cycle <= cycle + 1;

  logic interrupt, trace_busy, trace_kernel_done;
  logic [2:0] trace_activity;
  logic m_axi_arvalid, m_axi_arready, m_axi_awvalid, m_axi_awready, m_axi_wvalid, m_axi_wready, m_axi_wlast;
  logic m_axi_rvalid = 0, m_axi_rready, m_axi_rlast, m_axi_bvalid, m_axi_bready;
  logic [31:0] m_axi_araddr, m_axi_awaddr;
  logic [7:0] m_axi_arlen;
  logic [1:0] m_axi_rresp, m_axi_bresp;
  logic [PORT_BITS-1:0] m_axi_rdata, m_axi_wdata;
  logic [BYTES-1:0] m_axi_wstrb;
  logic s_axi_awvalid = 0, s_axi_awready, s_axi_bvalid, s_axi_arvalid = 0, s_axi_arready, s_axi_rvalid;
  logic [31:0] s_axi_rdata;

  // cocotb sets these and toggles `request`; the bench answers by toggling `answer`.
  logic reset = 1, request = 0, answer = 0, asked = 0, is_write;
  logic [7:0] register, register_held;
  logic [31:0] written, written_held, read;

  accel_engine engine (
      .aclk, .aresetn, .interrupt, .trace_busy, .trace_activity, .trace_kernel_done,
      .m_axi_arvalid, .m_axi_arready, .m_axi_araddr, .m_axi_arlen,
      .m_axi_rvalid, .m_axi_rready, .m_axi_rdata, .m_axi_rresp, .m_axi_rlast, .m_axi_rid(1'b0),
      .m_axi_awvalid, .m_axi_awready, .m_axi_awaddr,
      .m_axi_wvalid, .m_axi_wready, .m_axi_wdata, .m_axi_wstrb, .m_axi_wlast,
      .m_axi_bvalid, .m_axi_bready, .m_axi_bresp, .m_axi_bid(1'b0),
      .s_axi_awvalid, .s_axi_awready, .s_axi_awaddr(register_held), .s_axi_awprot(3'b0),
      .s_axi_wvalid(s_axi_awvalid), .s_axi_wdata(written_held), .s_axi_wstrb(4'hF),
      .s_axi_bvalid, .s_axi_bready(1'b1),
      .s_axi_arvalid, .s_axi_arready, .s_axi_araddr(register_held), .s_axi_arprot(3'b0),
      .s_axi_rvalid, .s_axi_rready(1'b1), .s_axi_rdata
  );

  // No logic hangs on a signal that cocotb writes, or Verilator would evaluate it at every step of time.
  always @(posedge aclk) begin
    aresetn <= !reset;
    if (s_axi_awready) s_axi_awvalid <= 0;
    if (s_axi_arready) s_axi_arvalid <= 0;
    if (request != asked) begin
      asked <= request;
      register_held <= register;
      written_held <= written;
      s_axi_awvalid <= is_write;
      s_axi_arvalid <= !is_write;
    end
    if (s_axi_bvalid || s_axi_rvalid) begin
      read <= s_axi_rdata;
      answer <= asked;
    end
  end

  // The memory answers after `latency` cycles and overlaps BURSTS bursts. Each word that it reads or writes
  // costs CREDIT, and each cycle earns `earning`.
  int latency, earning, credit = CREDIT;
  initial if (!$value$plusargs("latency=%d", latency) || !$value$plusargs("earning=%d", earning)) $fatal;
  longint read_address[BURSTS], write_address[BURSTS], read_due[BURSTS], answer_due[BURSTS];
  int read_words[BURSTS];
  logic write_failed[BURSTS];
  int unsigned reads_begun = 0, reads_ended = 0, writes_begun = 0, writes_filled = 0, writes_ended = 0;
  int read_beat = 0, write_beat = 0;
  // The last free place goes to reads and writes in turn, as do the words when both want to move.
  logic writes_turn = 0, writes_place = 0;

  wire [31:0] free = BURSTS - (reads_begun - reads_ended) - (writes_begun - writes_ended);
  assign m_axi_arready = free > 1 || (free == 1 && !(m_axi_awvalid && writes_place));
  assign m_axi_awready = free > 1 || (free == 1 && !(m_axi_arvalid && !writes_place));
  wire may_move = credit >= CREDIT;
  wire wants_read = may_move && reads_begun != reads_ended && cycle >= read_due[reads_ended % BURSTS] && (!m_axi_rvalid || m_axi_rready);
  assign m_axi_wready = may_move && writes_begun != writes_filled && (writes_turn || !wants_read);
  wire writing = m_axi_wvalid && m_axi_wready;
  assign m_axi_bvalid = writes_filled != writes_ended && cycle >= answer_due[writes_ended % BURSTS];
  assign m_axi_bresp = write_failed[writes_ended % BURSTS] ? DECODE_ERROR : OKAY;

  always @(posedge aclk) begin
    if (m_axi_arvalid && m_axi_arready) begin
      read_address[reads_begun % BURSTS] <= m_axi_araddr;
      read_words[reads_begun % BURSTS] <= m_axi_arlen + 1;
      read_due[reads_begun % BURSTS] <= cycle + latency - 1;
      reads_begun <= reads_begun + 1;
    end
    if (m_axi_awvalid && m_axi_awready) begin
      write_address[writes_begun % BURSTS] <= m_axi_awaddr;
      writes_begun <= writes_begun + 1;
    end
    if (free == 1 && m_axi_arvalid && m_axi_awvalid) writes_place <= !writes_place;
    if (!trace_busy) writes_place <= 0;
    if (m_axi_rready) m_axi_rvalid <= 0;
    if (writing || wants_read) credit <= credit - CREDIT + earning;
    else if (!may_move) credit <= credit + earning;
    if (!trace_busy) credit <= CREDIT;
    if (writing) begin
      automatic longint address = write_address[writes_filled % BURSTS] + write_beat * BYTES;
      if (address < MEMORY_BYTES)
        for (int i = 0; i < BYTES; i += 4) memory_write(address + i, m_axi_wdata[8*i+:32], m_axi_wstrb[i+:4]);
      write_failed[writes_filled % BURSTS] <= address >= MEMORY_BYTES;
      answer_due[writes_filled % BURSTS] <= cycle + latency;
      write_beat <= m_axi_wlast ? 0 : write_beat + 1;
      writes_filled <= writes_filled + m_axi_wlast;
      writes_turn <= 0;
    end else if (wants_read) begin
      automatic longint address = read_address[reads_ended % BURSTS] + read_beat * BYTES;
      automatic logic last = read_beat + 1 == read_words[reads_ended % BURSTS];
      if (address < MEMORY_BYTES) for (int i = 0; i < BYTES; i += 4) m_axi_rdata[8*i+:32] <= memory_read(address + i);
      m_axi_rresp <= address < MEMORY_BYTES ? OKAY : DECODE_ERROR;
      m_axi_rlast <= last;
      m_axi_rvalid <= 1;
      read_beat <= last ? 0 : read_beat + 1;
      reads_ended <= reads_ended + last;
      writes_turn <= 1;
    end
    if (m_axi_bvalid && m_axi_bready) writes_ended <= writes_ended + 1;
    if (!aresetn) begin
      {reads_begun, reads_ended, writes_begun, writes_filled, writes_ended, read_beat, write_beat} <= 0;
      m_axi_rvalid <= 0;
    end
  end

  // Past the memory lies a log: a count, then the cycles by activity so far as each kernel ended.
  int unsigned charged[ACTIVITIES], logged;
  logic was_busy = 0;
  always @(posedge aclk) begin
    was_busy <= trace_busy;
    if (trace_busy && !was_busy) begin
      charged = '{default: 0};
      logged = 0;
    end
    if (trace_busy) charged[trace_activity]++;
    if (trace_kernel_done && logged < `LOG_ENTRIES) begin
      for (int i = 0; i < ACTIVITIES; i++) memory_write(MEMORY_BYTES + 4 * (1 + logged * ACTIVITIES + i), charged[i], 15);
      logged++;
    end
    if (was_busy && !trace_busy) memory_write(MEMORY_BYTES, logged, 15);
  end
endmodule
