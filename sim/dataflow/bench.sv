// Parts of the bench around a dataflow design. The host describes a job in the memory that both map, and
// the bench does it without the host. Addresses of the job's words are in simulator.py.
import "DPI-C" function int unsigned memory_read(input longint unsigned address);
import "DPI-C" function void memory_write(input longint unsigned address, input int unsigned word, input int unsigned strobes);

// One stream's place in its beats, and whether it stalls. Its record has the address of its beats, their number
// in memory, the runs to make, and the address of a log of the cycles at which runs end.
module course #(parameter int WORDS = 1, BEATS = 1, RECORD = 0) (
    input logic clock, reset, start, moves,
    input int unsigned cycle,
    output logic is_willing, is_done,
    output longint unsigned address, next_address
);
  longint unsigned first, last;
  int unsigned runs = 0, run = 0, beat = 0, random = 1, log, stalls;
  logic ends_run;
  assign ends_run = moves && beat == BEATS - 1;
  assign is_done = run >= runs;
  assign is_willing = run + ends_run < runs && random[23:16] >= stalls;
  assign next_address = !moves ? address : address == last ? first : address + 4 * WORDS;
  always @(posedge clock) begin
    // Stalls come singly half of the time, and else in long spells, which fill the queues.
    if (cycle[9] || cycle[4:0] == 0) random <= random * 1664525 + 1013904223;
    address <= next_address;
    if (moves) beat <= ends_run ? 0 : beat + 1;
    if (moves && run == 0 && beat == 0) memory_write(log, cycle, 15);
    if (ends_run && run < `LOGGED_RUNS) memory_write(log + 4 * (run + 1), cycle, 15);
    if (ends_run) run <= run + 1;
    if (start) begin
      first <= memory_read(RECORD);
      address <= memory_read(RECORD);
      last <= memory_read(RECORD) + 4 * WORDS * (memory_read(RECORD + 4) - 1);
      runs <= memory_read(RECORD + 8);
      log <= memory_read(RECORD + 12);
      stalls <= memory_read(`STALLS);
      random <= (memory_read(`SEED) + RECORD) * 2654435761;
      {run, beat} <= 0;
    end
    if (reset) runs <= 0;
  end
endmodule

module source #(parameter int WORDS = 1, BEATS = 1, RECORD = 0) (
    input logic clock, reset, start, ready,
    input int unsigned cycle,
    output logic valid, is_done,
    output logic [32 * WORDS - 1:0] data
);
  logic is_willing;
  longint unsigned address, next_address;
  course #(WORDS, BEATS, RECORD) course (.moves(valid && ready), .*);
  always @(posedge clock) begin
    if (!valid || ready) begin
      valid <= is_willing;
      if (is_willing) for (int word = 0; word < WORDS; word++) data[32 * word +: 32] <= memory_read(next_address + 4 * word);
    end
    if (reset || start) valid <= 0;
  end
endmodule

module sink #(parameter int WORDS = 1, BEATS = 1, RECORD = 0) (
    input logic clock, reset, start, valid, last,
    input int unsigned cycle,
    input logic [32 * WORDS - 1:0] data,
    output logic ready, is_done
);
  logic is_willing;
  longint unsigned address, next_address;
  course #(WORDS, BEATS, RECORD) course (.moves(valid && ready), .*);
  always @(posedge clock) begin
    ready <= is_willing && !reset && !start;
    if (valid && ready) for (int word = 0; word < WORDS; word++) memory_write(address + 4 * word, data[32 * word +: 32], 15);
    if (valid && ready && last != course.ends_run) $fatal(1, "tlast is not on the last beat of a run");
  end
endmodule

// Moves the job's words between memory and the design's AXI4-Lite port, and counts those that are refused.
module manager (
    input logic clock, start, awready, wready, arready, bvalid, rvalid,
    input logic [1:0] bresp, rresp,
    input logic [31:0] rdata,
    output logic awvalid = 0, wvalid = 0, arvalid = 0, is_done,
    output logic [31:0] address, wdata
);
  int unsigned left = 0, place;
  logic is_write, is_waiting = 0;
  assign is_done = left == 0;
  always @(posedge clock) begin
    if (awready) awvalid <= 0;
    if (wready) wvalid <= 0;
    if (arready) arvalid <= 0;
    if (left != 0 && !is_waiting) begin
      {awvalid, wvalid, arvalid, is_waiting} <= {is_write, is_write, !is_write, 1'b1};
      wdata <= memory_read(place);
    end
    if (bvalid || rvalid) begin
      if (rvalid) memory_write(place, rdata, 15);
      if ((rvalid ? rresp : bresp) != 0) memory_write(`REFUSED, memory_read(`REFUSED) + 1, 15);
      {is_waiting, left, address, place} <= {1'b0, left - 32'd1, address + 32'd4, place + 32'd4};
    end
    if (start) begin
      {left, address} <= {memory_read(`WORD_COUNT), memory_read(`BUS_ADDRESS)};
      {is_write, place} <= {memory_read(`IS_WRITE) != 0, 32'd`WORDS_START};
    end
  end
endmodule
