"""What tries leave behind, besides their states and XComs."""
