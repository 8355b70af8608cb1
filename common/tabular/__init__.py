"""What tables of patients and text recordings share: opening, cells, separators and headers."""
