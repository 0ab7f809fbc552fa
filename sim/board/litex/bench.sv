// A LiteX system, joined to a network and to a terminal.
module board;
  import "DPI-C" function int terminal_read(input bit block);
  import "DPI-C" function void terminal_write(input int character);
  import "DPI-C" function int ethernet_read(input bit patient);
  import "DPI-C" function void ethernet_write(input int octet);

  localparam int GAP_CYCLES = 12, POLL_CYCLES = 256, IDLE_CYCLES = 100_000, NOTHING = -1;

  logic sys_clk = 0, never = 0, typed_to = 0;
  logic eth_rx_dv = 0, serial_sink_valid = 0;
  logic [7:0] eth_rx_data, serial_sink_data;
  wire eth_tx_en, serial_source_valid, serial_sink_ready;
  wire [7:0] eth_tx_data, serial_source_data;

  accel system (
      .sys_clk, .eth_rx_dv, .eth_rx_data, .eth_tx_en, .eth_tx_data,
      .serial_sink_valid, .serial_sink_ready, .serial_sink_data,
      .serial_source_valid, .serial_source_ready(1'b1), .serial_source_data
  );

  always #5 sys_clk = !sys_clk;

  int pause = POLL_CYCLES, idle = 0;
  logic [$clog2(POLL_CYCLES)-1:0] phase = 0;
  logic sending = 0;

  always @(posedge sys_clk) begin
    idle++;
    // Like a real wire, this one cannot be held up. With no host at work, time crawls and costs nothing,
    // unless the console may have given the processor work of its own.
    if (pause != 0) pause--;
    else begin
      automatic int octet = ethernet_read(!typed_to && idle > IDLE_CYCLES);
      if (octet == NOTHING) pause = eth_rx_dv ? GAP_CYCLES - 1 : POLL_CYCLES;
      else idle = 0;
      eth_rx_dv <= octet != NOTHING;
      eth_rx_data <= octet[7:0];
    end
    if (eth_tx_en || sending) ethernet_write(eth_tx_en ? int'(eth_tx_data) : NOTHING);
    sending <= eth_tx_en;

    phase <= phase + 1;
    if (serial_source_valid) begin
      terminal_write(serial_source_data);
      idle = 0;
    end
    if (serial_sink_ready) serial_sink_valid <= 0;
    if (phase == 0 && !serial_sink_valid) begin
      automatic int character = terminal_read(0);
      if (character != NOTHING) typed_to <= 1;
      serial_sink_valid <= character != NOTHING;
      serial_sink_data <= character[7:0];
    end
  end
endmodule
