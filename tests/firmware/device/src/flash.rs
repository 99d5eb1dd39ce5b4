//! NOR flash. QEMU cannot program this chip's own, so a file on the host stands in for it.

use core::ffi::CStr;

use embedded_storage_async::nor_flash::{
    ErrorType, MultiwriteNorFlash, NorFlash, NorFlashErrorKind, ReadNorFlash,
};
use semihosting::fs::{File, OpenOptions};
use semihosting::io::{self, Read, Seek, SeekFrom, Write};

/// One part of the flash.
pub struct Flash {
    file: File,
    capacity: usize,
}

impl Flash {
    /// It is erased when it is first opened.
    pub async fn open(name: &CStr, pages: usize) -> Self {
        let capacity = pages * Self::ERASE_SIZE;
        let mut options = OpenOptions::new();
        if let Ok(file) = options.read(true).write(true).open(name) {
            return Self { file, capacity };
        }
        let file = options.create(true).truncate(true).open(name).expect("a new file");
        let mut flash = Self { file, capacity };
        flash.erase(0, capacity as u32).await.expect("an erase");
        flash
    }

    fn at(
        &mut self,
        offset: u32,
        length: usize,
        access: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), NorFlashErrorKind> {
        if offset as usize + length > self.capacity {
            return Err(NorFlashErrorKind::OutOfBounds);
        }
        let done =
            self.file.seek(SeekFrom::Start(offset.into())).and_then(|_| access(&mut self.file));
        done.map_err(|_| NorFlashErrorKind::Other)
    }
}

impl ErrorType for Flash {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Flash {
    const READ_SIZE: usize = 1;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        self.at(offset, bytes.len(), |file| file.read_exact(bytes))
    }

    fn capacity(&self) -> usize {
        self.capacity
    }
}

impl NorFlash for Flash {
    const WRITE_SIZE: usize = 4;
    const ERASE_SIZE: usize = 1024;

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        let page = [0xff; Self::ERASE_SIZE];
        let erase = |offset| self.at(offset, page.len(), |file| file.write_all(&page));
        (from..to).step_by(page.len()).try_for_each(erase)
    }

    /// A write only clears bits.
    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        for (offset, new) in (offset..).step_by(256).zip(bytes.chunks(256)) {
            let old = &mut [0; 256][..new.len()];
            self.read(offset, old).await?;
            old.iter_mut().zip(new).for_each(|(old, new)| *old &= new);
            self.at(offset, old.len(), |file| file.write_all(old))?;
        }
        Ok(())
    }
}

impl MultiwriteNorFlash for Flash {}
