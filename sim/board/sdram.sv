// A 16-bit SDR SDRAM that stops the simulation at the first breach of its data sheet.
// Limits come from the command line, in nanoseconds: +t_rcd=21 and so on.
module sdram #(parameter ROW_BITS = 13, COLUMN_BITS = 9) (
    input clk, cke, cs_n, ras_n, cas_n, we_n,
    input [1:0] ba, dqm,
    input [ROW_BITS-1:0] a,
    inout [15:0] dq
);
  import "DPI-C" function void board_fault(input string message);

  typedef enum logic [2:0] {LOAD_MODE, REFRESH, PRECHARGE, ACTIVATE, WRITE, READ, TERMINATE, NOP} command_t;
  localparam int ROWS = 1 << ROW_BITS, FIRST_REFRESHES = 8;
  localparam real LONG_AGO = -1e9;

  function automatic real limit(string name);
    real value;
    if (!$value$plusargs({name, "=%f"}, value)) board_fault({"no value for ", name});
    return value;
  endfunction

  real t_rcd = limit("t_rcd"), t_rp = limit("t_rp"), t_ras = limit("t_ras"), t_ras_max = limit("t_ras_max");
  real t_rc = limit("t_rc"), t_rfc = limit("t_rfc"), t_rrd = limit("t_rrd"), t_wr = limit("t_wr");
  real t_ref = limit("t_ref"), t_ac = limit("t_ac"), t_oh = limit("t_oh"), t_power_up = limit("t_power_up");
  // What the FPGA's pads and the traces add, from the clock going out to the data coming in.
  real round_trip = limit("round_trip");

  logic [15:0] cells[4 << (ROW_BITS + COLUMN_BITS)];
  logic [ROW_BITS-1:0] row[4];
  // At power-up nothing is known of the banks, so they count as open until they are precharged.
  logic [3:0] open = '1;
  real activated[4] = '{default: LONG_AGO}, precharged[4] = '{default: LONG_AGO}, written[4] = '{default: LONG_AGO};
  real now, refreshed = LONG_AGO, deadlines[ROWS];
  int refreshes = 0, latency = 0, burst = 0, since_mode = 2, next_row = 0;
  logic enabled = 0;

  task automatic require(logic holds, string rule);
    if (!holds) board_fault($sformatf("SDRAM: %s, at %.1f ns", rule, now));
  endtask

  `define AFTER(event_time, limit) if (now - (event_time) < limit - 0.01) require(0, `"limit is not met`")

  int left = 0;
  logic writing;
  logic [1:0] bank;
  logic [COLUMN_BITS-1:0] first, beat;

  task automatic execute(command_t command);
    `AFTER(0, t_power_up);
    `AFTER(refreshed, t_rfc);
    if (since_mode < 2) require(0, "t_mrd is not met");
    case (command)
      LOAD_MODE, REFRESH: begin
        if (open != 0) require(0, "a bank is open during a refresh or a mode change");
        foreach (precharged[i]) `AFTER(precharged[i], t_rp);
        if (command == REFRESH) begin
          refreshed = now;
          refreshes++;
          deadlines[next_row] = now + t_ref;
          next_row = (next_row + 1) % ROWS;
        end else begin
          require(a[2:0] < 4 && a[5:4] == 3 && (a & ~'h37) == 0 && ba == 0, "the model lacks this mode");
          // The rows start out as if refreshed evenly, so that a short run already shows too slow a rate.
          if (latency == 0) for (int i = 0; i < ROWS; i++) deadlines[(next_row + i) % ROWS] = now + (i + 2) * t_ref / ROWS;
          latency = a[6:4];
          burst = 1 << a[2:0];
          since_mode = 0;
        end
      end
      PRECHARGE: for (int i = 0; i < 4; i++) if (open[i] && (a[10] || ba == i)) begin
        `AFTER(activated[i], t_ras);
        `AFTER(written[i], t_wr);
        if (latency != 0 && now - activated[i] > t_ras_max) require(0, "t_ras_max is not met");
        if (left != 0 && bank == i) require(0, "a precharge cuts a burst short");
        open[i] = 0;
        precharged[i] = now;
      end
      ACTIVATE: begin
        if (latency == 0 || refreshes < FIRST_REFRESHES) require(0, "a row is opened before initialisation");
        if (open[ba]) require(0, "a row is opened in an open bank");
        `AFTER(precharged[ba], t_rp);
        `AFTER(activated[ba], t_rc);
        foreach (activated[i]) if (i != ba) `AFTER(activated[i], t_rrd);
        open[ba] = 1;
        row[ba] = a;
        activated[ba] = now;
      end
      READ, WRITE: begin
        if (!open[ba] || latency == 0) require(0, "a closed bank is read or written");
        if (a[10]) require(0, "the model lacks auto-precharge");
        `AFTER(activated[ba], t_rcd);
        {writing, bank, first, beat} = {command == WRITE, ba, a[COLUMN_BITS-1:0], COLUMN_BITS'(0)};
        left = burst;
      end
      default: left = 0;
    endcase
  endtask

  // Entry `i` is the data that is due `i` edges from now, and the bytes of it that are driven.
  logic [15:0] due[4], out;
  logic [1:0] driven[4] = '{default: 0}, driving = 0, was_driven;
  assign dq[7:0] = driving[0] ? out[7:0] : 'z;
  assign dq[15:8] = driving[1] ? out[15:8] : 'z;

  // Each word has a process of its own, since it may still be on its way at the next edge.
  task automatic present(logic [15:0] wrong, logic [1:0] bytes, logic [15:0] word);
    #(t_oh + round_trip) out = wrong;
    #(t_ac - t_oh) {driving, out} = {bytes, word};
  endtask

  always @(posedge clk) begin
    now = $realtime;
    was_driven = driven[0];
    for (int i = 0; i < 3; i++) {due[i], driven[i]} = {due[i+1], driven[i+1]};
    driven[3] = 0;
    if (since_mode < 2) since_mode++;
    if (enabled && !cs_n && {ras_n, cas_n, we_n} != NOP) execute(command_t'({ras_n, cas_n, we_n}));
    enabled = cke;
    if (latency != 0 && now > deadlines[next_row]) require(0, "t_ref is not met");

    if (left != 0) begin
      automatic logic [COLUMN_BITS-1:0] column = first & ~(burst - 1) | (first + beat) & (burst - 1);
      automatic int place = {bank, row[bank], column};
      if (writing) begin
        if (was_driven || driven[0] || driven[1] || driven[2]) require(0, "a write meets read data on the bus");
        if (!dqm[0]) cells[place][7:0] = dq[7:0];
        if (!dqm[1]) cells[place][15:8] = dq[15:8];
        written[bank] = now;
      end else {due[latency], driven[latency]} = {cells[place], 2'b11};
      beat++;
      left--;
    end
    driven[2] &= ~dqm;

    // Outside the window that the data sheet promises, the bus carries wrong data.
    if (driven[0] || driven[1]) begin
      fork
        present(~due[0], driven[1], due[1]);
      join_none
    end
  end
endmodule
